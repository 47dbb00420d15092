#include "ompi/mca/osc/rdma/link/message/thread.h"

#include <pthread.h>
#include <signal.h>

#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/link/message/service.h"

#include "opal/runtime/opal_progress.h"

enum {
    /* An origin that has just been answered usually asks again within a round trip or two. */
    LINGER_NS = 200 * 1000,
    FIRST_SLEEP_NS = 20 * 1000,
};

static pthread_t thread;
static bool is_running;
static atomic_bool must_stop;

static bool has_served(void)
{
    unsigned before = oriel_batches_served;
    opal_progress();
    return oriel_batches_served != before;
}

static void *serve(void *unused)
{
    (void) unused;
    uint64_t longest = (uint64_t) oriel_settings.progress_interval * 1000;
    uint64_t sleep_ns = 0;
    uint64_t awake_until = 0;
    while (!atomic_load_explicit(&must_stop, memory_order_relaxed)) {
        if (has_served()) {
            awake_until = oriel_clock_ns() + LINGER_NS;
            sleep_ns = 0;
        } else if (oriel_clock_ns() >= awake_until) {
            sleep_ns = oriel_min(2 * sleep_ns + FIRST_SLEEP_NS, longest);
            nanosleep(&(struct timespec){(time_t) (sleep_ns / 1000000000),
                                         (long) (sleep_ns % 1000000000)},
                      NULL);
        }
    }
    return NULL;
}

int oriel_thread_start(void)
{
    if (!oriel_settings.progress_thread || is_running) {
        return 0;
    }
    /* The program's signals stay with its own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    is_running = error == 0;
    if (is_running) {
        pthread_setname_np(thread, "oriel-progress");
    }
    return error;
}

void oriel_thread_stop(void)
{
    if (is_running) {
        is_running = false;
        atomic_store_explicit(&must_stop, true, memory_order_relaxed);
        oriel_leave();
        pthread_join(thread, NULL);
        oriel_enter();
    }
}
