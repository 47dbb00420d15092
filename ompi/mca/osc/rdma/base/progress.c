#include "ompi/mca/osc/rdma/base/progress.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include "opal/runtime/opal_progress.h"

#include "ompi/mca/osc/rdma/base/settings.h"
#include "ompi/mca/osc/rdma/compat/startup.h"

enum {
    MAX_POLLERS = 5, /* active peers, three transports and GPU copies */
    /* Another core, or a NIC, answers within the first steps, which opal_progress would slow. */
    EAGER_STEPS = 64,
    EAGER_RDMA_STEPS = 512,
    STEPS_PER_OPAL_PROGRESS = 16,
    /* Open MPI yields only if it knows that ranks outnumber cores, and often it does not. */
    YIELD_AFTER_NS = 100 * 1000,
    NAP_NS = 50 * 1000,
    /* Idle calls spend at most 1/IDLE_SHARE of their time on opal_progress, within limits. */
    IDLE_SHARE = 32,
    IDLE_GAP_MIN_NS = 4 * 1000,
    IDLE_GAP_MAX_NS = 50 * 1000,
    MOST_CALLS_PER_POLL = 16,
    IDLE_POLLS_PER_CLOCK = 4,
    MOST_ROUNDS = 64, /* of oriel_progress_now, so that busy origins cannot keep the caller */
    LINGER_GAP_NS = 1500,
    LINGER_MAX_NS = 30 * 1000,
    POLLS_PER_CLOCK = 16,
    /* An origin that has just been answered usually asks again within a round trip or two. */
    THREAD_LINGER_NS = 200 * 1000,
    THREAD_FIRST_SLEEP_NS = 20 * 1000,
};

/* Guards changes to the rest. A poller is stored before the count that covers it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static oriel_poller_t *pollers[MAX_POLLERS];
static _Atomic unsigned poller_count;
static atomic_bool lingers, thread_runs;
static pthread_t thread;

static int run_pollers(void)
{
    int done = 0;
    ORIEL_ASSERT(oriel_context()->mutexes_held == 0);
    for (unsigned i = 0, count = ORIEL_LOAD(poller_count); i < count; i++) {
        done += pollers[i]();
    }
    return done;
}

/* With a network connected, each round of opal_progress makes a system call, which a local peer's
 * next fragment would wait for. So go on polling while fragments keep coming. */
static void linger(void)
{
    uint64_t start = oriel_clock_ns();
    for (uint64_t now = start, last = start;
         now - last < LINGER_GAP_NS && now - start < LINGER_MAX_NS;) {
        int done = 0;
        for (unsigned polls = 0; polls < POLLS_PER_CLOCK && done == 0; polls++) {
            done = run_pollers();
        }
        now = oriel_clock_ns();
        last = done != 0 ? now : last;
    }
}

static int on_opal_progress(void)
{
    int done = oriel_context()->btl_depth == 0 ? run_pollers() : 0;
    if (done != 0 && ORIEL_LOAD(lingers) && !opal_progress_yield_when_idle) {
        linger();
    }
    return done;
}

void oriel_progress_add(oriel_poller_t *poller)
{
    pthread_mutex_lock(&lock);
    unsigned count = poller_count;
    bool is_new = true;
    for (unsigned i = 0; i < count; i++) {
        is_new &= pollers[i] != poller;
    }
    if (is_new) {
        ORIEL_ASSERT(count < MAX_POLLERS);
        pollers[count] = poller;
        poller_count = count + 1;
        opal_progress_register(on_opal_progress);
    }
    pthread_mutex_unlock(&lock);
}

void oriel_progress_favor_local_peers(void)
{
    lingers = true;
}

/* Whether the calling thread served another rank in one round of opal_progress. */
static bool serve_once(void)
{
    const oriel_context_t *context = oriel_context();
    unsigned before = context->frags_served;
    ORIEL_ASSERT(context->mutexes_held == 0);
    opal_progress();
    return context->frags_served != before;
}

void oriel_progress_now(void)
{
    for (int rounds = 1; serve_once() && rounds < MOST_ROUNDS; rounds++) {
    }
}

static void nap(uint64_t ns)
{
    nanosleep(&(struct timespec){(time_t) (ns / 1000000000), (long) (ns % 1000000000)}, NULL);
}

static void *serve_in_background(void *unused)
{
    (void) unused;
    uint64_t longest = (uint64_t) oriel_settings.progress_interval * 1000;
    uint64_t sleep_ns = 0;
    uint64_t awake_until = 0;
    while (ORIEL_LOAD(thread_runs)) {
        if (serve_once()) {
            awake_until = oriel_clock_ns() + THREAD_LINGER_NS;
            sleep_ns = 0;
        } else if (oriel_clock_ns() >= awake_until) {
            nap(sleep_ns = oriel_min(2 * sleep_ns + THREAD_FIRST_SLEEP_NS, longest));
        }
    }
    return NULL;
}

static void stop_thread(void *unused)
{
    (void) unused;
    if (atomic_exchange(&thread_runs, false)) {
        pthread_join(thread, NULL);
    }
}

int oriel_progress_start_thread(void)
{
    if (!oriel_settings.progress_thread || atomic_exchange(&thread_runs, true)) {
        return 0;
    }
    /* The program's signals stay with its own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&thread, NULL, serve_in_background, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    thread_runs = error == 0;
    if (error == 0) {
        pthread_setname_np(thread, "oriel-progress");
        oriel_compat_before_teardown(stop_thread);
    }
    return error;
}

void oriel_progress_stop(void)
{
    stop_thread(NULL);
    if (atomic_exchange(&poller_count, 0) != 0) {
        opal_progress_unregister(on_opal_progress);
    }
}

static void note_activity(oriel_context_t *context)
{
    ORIEL_STORE(context->activity, ORIEL_LOAD(context->activity) + 1);
}

/* A thread that polls takes cache lines and locks from those that work, and they drive progress
 * anyway. So while they are active it sleeps. Returns whether it did. */
static bool give_way(oriel_wait_t *wait)
{
    uint64_t now = oriel_clock_ns();
    wait->since_ns = wait->since_ns != 0 ? wait->since_ns : now;
    if (now - wait->since_ns <= YIELD_AFTER_NS) {
        return false;
    }
    uint64_t before = wait->others_activity;
    if (oriel_has_threads() && (wait->others_activity = oriel_contexts_activity()) != before
        && before != 0) {
        nap(NAP_NS);
        return true;
    }
    if (!opal_progress_yield_when_idle) {
        sched_yield();
    }
    return false;
}

void oriel_wait_step(oriel_wait_t *wait)
{
    unsigned step = ++wait->steps;
    bool by_message = wait->arrival == ORIEL_BY_MESSAGE;
    bool due = step % STEPS_PER_OPAL_PROGRESS == 0
               && (by_message
                   || step >= (wait->arrival == ORIEL_BY_RDMA && !opal_progress_yield_when_idle
                                   ? EAGER_RDMA_STEPS
                                   : EAGER_STEPS));
    if (step == 1 && oriel_has_threads()) {
        note_activity(oriel_context());
    }
    if (!due && !by_message) {
        if (run_pollers() == 0) {
            oriel_spin_pause();
        }
        return;
    }
    (void) serve_once();
    if (due && give_way(wait)) {
        wait->steps--; /* so that the next step may sleep too */
    }
}

void oriel_progress_poll_idly(oriel_context_t *context)
{
    run_pollers();
    if (context->polls_before_clock > 0) {
        context->polls_before_clock--;
        context->calls_before_poll = MOST_CALLS_PER_POLL - 1;
        return;
    }
    uint64_t start = oriel_clock_ns();
    bool is_tight = start - context->last_poll_ns < IDLE_GAP_MAX_NS / 2;
    context->calls_per_poll =
        is_tight ? oriel_min(context->calls_per_poll + 1, MOST_CALLS_PER_POLL) : 1;
    context->calls_before_poll = context->calls_per_poll - 1;
    context->last_poll_ns = start;
    note_activity(context);
    if (start >= context->next_opal_progress_ns) {
        oriel_progress_now();
        uint64_t end = context->last_poll_ns = oriel_clock_ns();
        context->next_opal_progress_ns =
            end + oriel_min(IDLE_GAP_MIN_NS + (end - start) * IDLE_SHARE, IDLE_GAP_MAX_NS);
    } else if (context->calls_per_poll == MOST_CALLS_PER_POLL) {
        /* Calls come fast, and the clock would be much of their cost. */
        context->polls_before_clock = IDLE_POLLS_PER_CLOCK - 1;
    }
}
