#include "ompi/mca/osc/rdma/sync/window_lock.h"

/* Short waits mark nothing: handing the lock on in turn is slow when it is held only briefly. */
static const uint64_t unfair_ns = 200 * UINT64_C(1000);
static const uint64_t first_closure_ns = UINT64_C(1000000);
static const uint64_t longest_closure_ns = UINT64_C(4000000000);
/* A head that is in MPI takes a free lock within a few time slices. */
static const uint64_t unattended_ns = 20 * UINT64_C(1000000);

bool oriel_lock_admits(oriel_lock_claim_t *claim, uint64_t state)
{
    bool conflicts = oriel_lock_conflicts(state, claim->exclusive);
    if (conflicts || !(state & ORIEL_LOCK_GATE) || (claim->marks & ORIEL_LOCK_HEAD)) {
        claim->at_gate_since_ns = 0;
        return !conflicts;
    }
    uint64_t now = oriel_clock_ns();
    bool is_unattended = !oriel_lock_conflicts(state, true);
    if (now < claim->ignores_gate_until_ns) {
        return true;
    }
    if (claim->at_gate_since_ns == 0 || is_unattended != claim->gate_was_unattended) {
        claim->at_gate_since_ns = now;
        claim->gate_was_unattended = is_unattended;
    }
    uint64_t waited = now - claim->at_gate_since_ns;
    if (waited < (is_unattended ? unattended_ns : longest_closure_ns + unattended_ns)) {
        return false;
    }
    claim->ignores_gate_until_ns = now + 4 * waited;
    return true;
}

uint8_t oriel_lock_marks_for(oriel_lock_claim_t *claim, uint64_t state, uint64_t own_marks)
{
    if (!oriel_lock_conflicts(state, claim->exclusive)) {
        return claim->marks;
    }
    uint64_t now = oriel_clock_ns();
    claim->kept_out_since_ns = claim->kept_out_since_ns != 0 ? claim->kept_out_since_ns : now;
    uint64_t waited = now - claim->kept_out_since_ns;
    if (claim->marks == 0 && (own_marks != 0 || waited < unfair_ns)) {
        return 0;
    }
    uint64_t closure = first_closure_ns;
    for (; waited >= closure + closure / 2; closure *= 2) {
        waited -= closure + closure / 2;
    }
    /* An exclusive holder keeps everybody out anyway. */
    return (state & ORIEL_LOCK_EXCLUSIVE_BIT) || waited < oriel_min(closure, longest_closure_ns)
               ? ORIEL_LOCK_MARKS
               : ORIEL_LOCK_HEAD;
}

bool oriel_window_lock_try(oriel_window_lock_t *lock, oriel_lock_claim_t *claim)
{
    uint64_t word = ORIEL_LOAD(lock->cpu);
    uint64_t marks = ORIEL_LOAD(lock->cpu_marks);
    uint64_t state = word | marks | ORIEL_LOAD(lock->nic);
    if (!oriel_lock_admits(claim, state)) {
        uint8_t wanted = oriel_lock_marks_for(claim, state, marks);
        if (wanted != claim->marks
            && atomic_compare_exchange_strong(&lock->cpu_marks, &(uint64_t){claim->marks},
                                              wanted)) {
            claim->marks = wanted;
        }
        return false;
    }
    if (!oriel_window_lock_enter(lock, word, claim->exclusive)) {
        return false;
    }
    if (claim->marks != 0) {
        ORIEL_STORE(lock->cpu_marks, 0);
    }
    oriel_lock_claim_end(claim);
    return true;
}
