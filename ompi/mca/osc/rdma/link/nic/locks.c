#include "ompi/mca/osc/rdma/link/nic/locks.h"

#include "ompi/mca/osc/rdma/link/nic/payload.h"

/* A processor that sees this side's word backs off at once, so one that stays really holds the
 * lock. */
enum { READS_BEFORE_BACKING_OFF = 3 };

static uint64_t add(oriel_place_t word, int64_t amount)
{
    return oriel_queue_atomic(word, MCA_BTL_ATOMIC_ADD, (uint64_t) amount, sizeof(uint64_t));
}

static uint64_t compare_swap(oriel_place_t word, uint64_t expected, uint64_t value)
{
    return oriel_queue_compare_swap(word, expected, value, sizeof(uint64_t));
}

static oriel_place_t nic_word(oriel_place_t control)
{
    return oriel_place_at(control, offsetof(oriel_control_t, lock.nic));
}

static bool processors_allow(oriel_place_t control, oriel_lock_claim_t *claim)
{
    uint64_t word = 0;
    for (int reads = 0; reads < READS_BEFORE_BACKING_OFF; reads++) {
        oriel_payload_read(oriel_place_at(control, offsetof(oriel_control_t, lock.cpu)), &word,
                           sizeof word);
        oriel_queue_settle();
        if (!oriel_lock_conflicts(word, claim)) {
            return !oriel_lock_gives_way(word, claim);
        }
    }
    return false;
}

/* `word` is the NICs' word as last seen: a waiter only looks until its way seems clear, since the
 * counts of failed attempts would keep an exclusive claim out. */
static bool try_shared(oriel_place_t control, oriel_lock_claim_t *claim, uint64_t *word)
{
    if (oriel_lock_conflicts(*word, claim) || oriel_lock_gives_way(*word, claim)) {
        *word = add(nic_word(control), 0);
        return false;
    }
    *word = add(nic_word(control), ORIEL_LOCK_ONE_SHARER);
    if (!oriel_lock_conflicts(*word, claim) && !oriel_lock_gives_way(*word, claim)
        && processors_allow(control, claim)) {
        return true;
    }
    *word = add(nic_word(control), -ORIEL_LOCK_ONE_SHARER);
    return false;
}

/* Only taking the word clears its hint, and nobody sets that while the word is taken. */
static bool try_exclusive(oriel_place_t control, oriel_lock_claim_t *claim, uint64_t *word)
{
    uint64_t expected = *word;
    if (oriel_lock_conflicts(expected, claim)
        && !(expected & (ORIEL_LOCK_EXCLUSIVE_BIT | ORIEL_LOCK_WANTED_BIT))) {
        *word = compare_swap(nic_word(control), expected, expected | ORIEL_LOCK_WANTED_BIT);
        return false;
    }
    expected &= ORIEL_LOCK_WANTED_BIT;
    if ((*word = compare_swap(nic_word(control), expected, ORIEL_LOCK_EXCLUSIVE_BIT)) != expected) {
        return false;
    }
    if (processors_allow(control, claim)) {
        return true;
    }
    add(nic_word(control), ORIEL_LOCK_WANTED_BIT - ORIEL_LOCK_EXCLUSIVE_BIT);
    *word = ORIEL_LOCK_WANTED_BIT;
    return false;
}

/* A claim that waits for processors holds its word during each attempt, so it must also leave it
 * free for long enough that the others get their turn. */
static void stay_away(uint64_t attempt_ns, oriel_wait_t *wait)
{
    uint64_t now = oriel_clock_ns();
    uint64_t until = now + attempt_ns + now % (2 * attempt_ns + 1);
    do {
        oriel_wait_step(wait);
    } while (oriel_clock_ns() < until);
}

void oriel_nic_lock(oriel_place_t control, bool exclusive)
{
    enum { LONGEST_ATTEMPT_NS = 50 * 1000 };
    oriel_lock_claim_t claim = {.exclusive = exclusive};
    oriel_wait_t wait = {.on_network = true};
    uint64_t word = 0;
    for (uint64_t start = oriel_clock_ns();
         !(exclusive ? try_exclusive : try_shared)(control, &claim, &word);
         start = oriel_clock_ns()) {
        stay_away(oriel_min(oriel_clock_ns() - start, LONGEST_ATTEMPT_NS), &wait);
    }
}

void oriel_nic_unlock(oriel_place_t control, bool exclusive)
{
    oriel_queue_settle();
    add(nic_word(control), exclusive ? -ORIEL_LOCK_EXCLUSIVE_BIT : -ORIEL_LOCK_ONE_SHARER);
}

static oriel_place_t stripe_word(oriel_place_t control, uint64_t address, size_t word)
{
    return oriel_place_at(control, offsetof(oriel_control_t, stripes)
                                       + oriel_stripe_index(address) * sizeof(oriel_stripe_t)
                                       + word);
}

/* Each attempt is a round trip, so a few mean that the holder is not running. */
static void back_off(unsigned attempts)
{
    oriel_spin_back_off(attempts * (ORIEL_SPINS_BEFORE_YIELD / 8));
}

void oriel_nic_take_stripe(oriel_place_t control, uint64_t address)
{
    for (unsigned attempts = 0;
         compare_swap(stripe_word(control, address, offsetof(oriel_stripe_t, nic)), 0, 1) != 0;
         attempts++) {
        back_off(attempts);
    }
    unsigned char held = 1;
    for (unsigned attempts = 0; held; attempts++) {
        back_off(attempts);
        oriel_payload_read(stripe_word(control, address, offsetof(oriel_stripe_t, cpu)), &held,
                           sizeof held);
        oriel_queue_settle();
    }
}

/* It waits: a device in software might not send the release before this process next calls MPI. */
void oriel_nic_release_stripe(oriel_place_t control, uint64_t address)
{
    add(stripe_word(control, address, offsetof(oriel_stripe_t, nic)), -1);
}
