#include "ompi/mca/osc/rdma/core/progress.h"

#include <assert.h>
#include <sched.h>

#include "opal/runtime/opal_progress.h"

#include "ompi/mca/osc/rdma/core/clock.h"

enum {
    MAX_POLLERS = 4, /* node, message, nic and GPU copies */
    /* A peer on another core answers within the first steps, which the host's progress would slow.
     */
    EAGER_STEPS = 64,
    STEPS_PER_HOST_PROGRESS = 16,
    /* The host yields only if it knows that ranks outnumber cores, and often it does not. */
    YIELD_AFTER_NS = 100 * 1000,
    /* Idle calls spend at most 1/IDLE_SHARE of their time on the host's progress, within limits. */
    IDLE_SHARE = 32,
    IDLE_POLLS_PER_CLOCK = 4,
    IDLE_GAP_MIN_NS = 4 * 1000,
    IDLE_GAP_MAX_NS = 50 * 1000,
    LINGER_GAP_NS = 1500,
    LINGER_MAX_NS = 30 * 1000,
    POLLS_PER_CLOCK = 16,
};

oriel_spin_lock_t oriel_process_lock;
unsigned oriel_btl_depth;
unsigned oriel_idle_calls;

static oriel_poller_t *pollers[MAX_POLLERS];
static unsigned poller_count;
static bool lingers;

static int poll_links(void)
{
    int done = 0;
    for (unsigned i = 0; i < poller_count; i++) {
        done += pollers[i]();
    }
    return done;
}

/* With a network connected, each round of the host's progress makes a system call, which a
 * neighbor's next batch would wait for. So go on polling while batches keep coming. */
static void linger(void)
{
    uint64_t start = oriel_clock_ns();
    for (uint64_t now = start, last = start;
         now - last < LINGER_GAP_NS && now - start < LINGER_MAX_NS;) {
        int done = 0;
        for (unsigned polls = 0; polls < POLLS_PER_CLOCK && done == 0; polls++) {
            done = poll_links();
        }
        now = oriel_clock_ns();
        last = done != 0 ? now : last;
    }
}

static int on_host_progress(void)
{
    if (!oriel_try_enter()) {
        return 0;
    }
    int done = poll_links();
    if (done != 0 && lingers && !opal_progress_yield_when_idle) {
        linger();
    }
    oriel_leave();
    return done;
}

void oriel_progress_add(oriel_poller_t *poller)
{
    for (unsigned i = 0; i < poller_count; i++) {
        if (pollers[i] == poller) {
            return;
        }
    }
    assert(poller_count < MAX_POLLERS);
    pollers[poller_count++] = poller;
    opal_progress_register(on_host_progress);
}

void oriel_progress_favor_neighbors(void)
{
    lingers = true;
}

void oriel_progress_stop(void)
{
    if (poller_count > 0) {
        opal_progress_unregister(on_host_progress);
        poller_count = 0;
    }
}

void oriel_progress_now(void)
{
    oriel_leave();
    opal_progress();
    oriel_enter();
}

static bool has_lasted(oriel_wait_t *wait)
{
    uint64_t now = oriel_clock_ns();
    if (wait->since == 0) {
        wait->since = now;
    }
    return now - wait->since > YIELD_AFTER_NS;
}

void oriel_wait_step(oriel_wait_t *wait)
{
    unsigned step = ++wait->steps;
    bool due = step % STEPS_PER_HOST_PROGRESS == 0 && (wait->on_network || step >= EAGER_STEPS);
    if (!due && !wait->on_network) {
        poll_links();
        oriel_leave();
        oriel_spin_pause();
        oriel_enter();
        return;
    }
    oriel_leave();
    opal_progress();
    if (due && !opal_progress_yield_when_idle && has_lasted(wait)) {
        sched_yield();
    }
    oriel_enter();
}

void oriel_progress_after_idling(void)
{
    static uint64_t next_host_progress;
    static unsigned polls_before_clock;
    poll_links();
    if (polls_before_clock > 0) {
        polls_before_clock--;
        return;
    }
    uint64_t start = oriel_clock_ns();
    if (start < next_host_progress) {
        /* Calls come fast, and the clock would be much of their cost. */
        polls_before_clock = IDLE_POLLS_PER_CLOCK - 1;
    } else {
        oriel_progress_now();
        uint64_t end = oriel_clock_ns();
        next_host_progress =
            end + oriel_min(IDLE_GAP_MIN_NS + (end - start) * IDLE_SHARE, IDLE_GAP_MAX_NS);
    }
}
