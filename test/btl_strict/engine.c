#include "test/btl_strict/engine.h"

#include "test/btl_strict/fatal.h"
#include "test/btl_strict/queue.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <time.h>

enum { TICK_NANOSECONDS = 1000000 };

typedef enum { NOTIFIED, QUIET, ASLEEP } state_t;

static _Atomic state_t state = NOTIFIED;
static atomic_bool stopping;
static sem_t doorbell;
static pthread_t thread;

static void *run(void *unused)
{
    while (!stopping) {
        /* Whatever the queue gets after the look below is followed by a notification. */
        state_t expected = QUIET;
        state = QUIET;
        nanosleep(&(struct timespec){.tv_nsec = TICK_NANOSECONDS}, NULL);
        if (!strict_queue_work() && atomic_compare_exchange_strong(&state, &expected, ASLEEP)) {
            sem_wait(&doorbell);
        }
    }
    return unused;
}

void strict_engine_notify(void)
{
    if (state != NOTIFIED && atomic_exchange(&state, NOTIFIED) == ASLEEP) {
        sem_post(&doorbell);
    }
}

void strict_engine_start(void)
{
    if (!strict_settings.thread) {
        return;
    }
    sem_init(&doorbell, 0, 0);
    /* The program's signals are not for this thread. */
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    if (pthread_create(&thread, NULL, run, NULL) != 0) {
        strict_fatal("cannot start a thread; btl_strict_thread=0 does without");
    }
    pthread_sigmask(SIG_SETMASK, &saved, NULL);
}

void strict_engine_stop(void)
{
    if (!strict_settings.thread) {
        return;
    }
    stopping = true;
    sem_post(&doorbell);
    pthread_join(thread, NULL);
    sem_destroy(&doorbell);
}
