/* The ring: each request is carried out once and in order, whichever side claims it. */
#include "test/unit/support/unit.h"

#include "opal/mca/common/oriel/shmem/ring.h"
#include "opal/mca/common/oriel/spin.h"

#include <pthread.h>
#include <string.h>

enum { REQUESTS = 400000 / SLOWDOWN, PRODUCER = 1, CONSUMER = 2 };

static oriel_ring_t ring;
static uint64_t next_to_serve; /* not atomic: claims alone must order its uses */
static atomic_bool is_over;

/* As if requests up to `number` had been through it. */
static void start_at(uint64_t number)
{
    memset(&ring, 0, sizeof ring);
    for (uint64_t past = number - ORIEL_RING_SLOTS; number > 0 && past < number; past++) {
        oriel_ring_post(&ring, past);
        oriel_ring_finish(&ring, past);
    }
    next_to_serve = number;
}

static void post(uint64_t number)
{
    memset(oriel_ring_request(&ring, number)->payload, (unsigned char) number, ORIEL_RING_PAYLOAD);
    oriel_ring_post(&ring, number);
}

static bool try_to_serve(uint32_t side, uint64_t *seed)
{
    uint64_t number;
    if (!oriel_ring_claim(&ring, &number)) {
        return false;
    }
    CHECK(number == next_to_serve);
    if (random_below(seed, 8) == 0) {
        oriel_ring_unclaim(&ring, number);
        return false;
    }
    next_to_serve++;
    oriel_ring_slot_t *reply = oriel_ring_reply(&ring, number);
    for (int i = 0; i < ORIEL_RING_PAYLOAD; i++) {
        reply->payload[i] = (unsigned char) ~oriel_ring_request(&ring, number)->payload[i];
    }
    reply->note = side;
    oriel_ring_finish(&ring, number);
    return true;
}

static void *consume(void *unused)
{
    uint64_t seed = CONSUMER;
    for (unsigned idle = 0; !is_over; idle = try_to_serve(CONSUMER, &seed) ? 0 : idle + 1) {
        oriel_spin_back_off(idle);
    }
    return unused;
}

/* Returns the side that served it. */
static uint32_t await_reply(uint64_t number, bool may_claim, uint64_t *seed)
{
    for (unsigned attempts = 0; !oriel_ring_is_done(&ring, number); attempts++) {
        if (!may_claim || !try_to_serve(PRODUCER, seed)) {
            oriel_spin_back_off(attempts);
        }
    }
    const oriel_ring_slot_t *reply = oriel_ring_reply(&ring, number);
    for (int i = 0; i < ORIEL_RING_PAYLOAD; i++) {
        CHECK(reply->payload[i] == (unsigned char) ~number);
    }
    return reply->note;
}

static void race_from(uint64_t first)
{
    start_at(first);
    uint64_t seed = PRODUCER, posted = first, end = first + REQUESTS;
    post(posted++);
    CHECK(await_reply(first, true, &seed) == PRODUCER);

    is_over = false;
    pthread_t consumer;
    CHECK(pthread_create(&consumer, NULL, consume, NULL) == 0);
    for (uint64_t awaited = posted; awaited < end; awaited++) {
        uint64_t ahead = 1 + random_below(&seed, ORIEL_RING_SLOTS);
        while (posted < end && posted < awaited + ahead) {
            post(posted++);
        }
        /* Now and then, leave one to the consumer, so that it takes part on a single core too. */
        uint32_t side = await_reply(awaited, awaited % 1024 != 0, &seed);
        CHECK(side == PRODUCER || side == CONSUMER);
    }
    is_over = true;
    CHECK(pthread_join(consumer, NULL) == 0);
    CHECK(next_to_serve == end);
}

static void claims_take_turns(uint64_t first)
{
    start_at(first);
    uint64_t number;
    CHECK(!oriel_ring_claim(&ring, &number));
    post(first);
    post(first + 1);
    CHECK(oriel_ring_claim(&ring, &number) && number == first);
    CHECK(!oriel_ring_claim(&ring, &number));
    oriel_ring_unclaim(&ring, first);
    CHECK(!oriel_ring_is_done(&ring, first));
    CHECK(oriel_ring_claim(&ring, &number) && number == first);
    oriel_ring_finish(&ring, first);
    CHECK(oriel_ring_is_done(&ring, first) && !oriel_ring_is_done(&ring, first + 1));
    CHECK(oriel_ring_claim(&ring, &number) && number == first + 1);
    oriel_ring_finish(&ring, first + 1);
    CHECK(!oriel_ring_claim(&ring, &number));
}

int main(void)
{
    claims_take_turns(0);
    claims_take_turns(UINT32_MAX); /* whose tag is 0 */
    race_from(0);
    race_from((uint64_t) UINT32_MAX - REQUESTS / 2);
    return 0;
}
