/* What btl_extensions.h promises. `order` and `scatter_lists` hold for any BTL that has them. */
#include "test/strict_checks/rig.h"

#include "opal/mca/common/oriel/btl_extensions.h"
#include "opal/runtime/opal_progress.h"

#include <string.h>

enum { WORD = sizeof(uint64_t), ROUNDS = 200, FENCE = ORIEL_BTL_FENCE };
typedef enum { PUT, GET, ADD, KINDS } kind_t;

static local_t mine;
static remote_t theirs;
static atomic_int done;
static int posted;

static bool set_up(void)
{
    theirs = share(make_local(1, ANY));
    mine = make_local(1, MCA_BTL_REG_FLAG_LOCAL_WRITE);
    CHECK(oriel_btl_extended(btl) && (oriel_btl_extended(btl)->capabilities & ORIEL_BTL_ORDERED));
    return rank == ORIGIN;
}

static bool is_accepted(int status)
{
    CHECK(status == OPAL_SUCCESS || status == OPAL_ERR_OUT_OF_RESOURCE);
    posted += status == OPAL_SUCCESS;
    if (status != OPAL_SUCCESS) {
        opal_progress();
    }
    return status == OPAL_SUCCESS;
}

static void complete(void)
{
    while (done < posted) {
        opal_progress();
    }
}

static int try_post(kind_t kind, uint64_t *word, int flags)
{
    if (kind == ADD) {
        return btl->btl_atomic_fop(btl, target, word, theirs.address, mine.handle, &theirs.handle,
                                   MCA_BTL_ATOMIC_ADD, *word, flags, MCA_BTL_NO_ORDER,
                                   count_completion, &done, NULL);
    }
    return (kind == PUT ? btl->btl_put : btl->btl_get)(
        btl, target, word, theirs.address, mine.handle, &theirs.handle, WORD, flags,
        MCA_BTL_NO_ORDER, count_completion, &done, NULL);
}

/* On the target's first word, with the local word `slot`. It puts or adds `value`. */
static void post(kind_t kind, int slot, uint64_t value, int flags)
{
    mine.words[slot] = value;
    while (!is_accepted(try_post(kind, &mine.words[slot], flags))) {
    }
}

/* Does to *word what the operation would, and returns what its local word then holds. */
static uint64_t model(kind_t kind, uint64_t value, uint64_t *word)
{
    uint64_t old = *word;
    *word = kind == PUT ? value : kind == ADD ? old + value : old;
    return kind == PUT ? value : old;
}

static bool pair_keeps_order(kind_t first, kind_t second, int flags)
{
    post(PUT, 0, 100, 0);
    complete();
    post(first, 1, 20, 0);
    post(second, 2, 3, flags);
    post(GET, 3, 0, 0);
    complete();
    uint64_t word = 100;
    return mine.words[1] == model(first, 20, &word) && mine.words[2] == model(second, 3, &word)
           && mine.words[3] == word;
}

static void order(void)
{
    for (int round = set_up() ? 0 : ROUNDS; round < ROUNDS; round++) {
        kind_t first = round % KINDS, second = round / KINDS % KINDS;
        CHECK(pair_keeps_order(first, second, first == PUT || second == GET ? 0 : FENCE));
    }
}

/* Ends once each pair that needs a fence has gone wrong without one. */
static void no_more_order(void)
{
    if (!set_up()) {
        return;
    }
    for (kind_t first = GET; first <= ADD; first++) {
        while (pair_keeps_order(first, PUT, 0)) {
        }
        while (pair_keeps_order(first, ADD, 0)) {
        }
    }
}

static void post_list(oriel_btl_iovec_fn_t call, const oriel_btl_iovec_t *blocks, size_t count)
{
    while (!is_accepted(call(btl, target, blocks, count, theirs.address, &theirs.handle, 0,
                             count_completion, &done, NULL))) {
    }
}

/* Gathers every other word, and scatters them back in reverse into the gaps. */
static void scatter_lists(void)
{
    if (!set_up()) {
        return;
    }
    const oriel_btl_module_t *extended = oriel_btl_extended(btl);
    size_t count = extended->max_iovecs;
    oriel_btl_iovec_t blocks[PAGE / WORD / 2];
    CHECK(count > 1 && count <= sizeof blocks / sizeof *blocks);
    for (size_t i = 0; i < count; i++) {
        mine.words[2 * i] = i + 1;
        blocks[i] = (oriel_btl_iovec_t){&mine.words[2 * i], WORD, mine.handle};
    }
    post_list(extended->put_iovec, blocks, count);
    for (size_t i = 0; i < count; i++) {
        blocks[i].address = &mine.words[2 * (count - i) - 1];
    }
    post_list(extended->get_iovec, blocks, count);
    memset(blocks, 0, sizeof blocks);
    complete();
    for (size_t i = 0; i < count; i++) {
        CHECK(mine.words[2 * i] == i + 1 && mine.words[2 * i + 1] == count - i);
    }

    /* Without handles, the data is copied inside the call. */
    uint64_t small[] = {7, 0, 9};
    post_list(extended->put_iovec,
              (oriel_btl_iovec_t[]){{&small[0], WORD, NULL}, {&small[2], WORD, NULL}}, 2);
    explicit_bzero(small, sizeof small);
    post_list(extended->get_iovec, &(oriel_btl_iovec_t){mine.words, 2 * WORD, mine.handle}, 1);
    complete();
    CHECK(mine.words[0] == 7 && mine.words[1] == 9);
}

static void round_trips(void)
{
    if (!set_up()) {
        return;
    }
    post(ADD, 0, 1, 0);
    post(GET, 1, 0, 0);
    post(PUT, 2, 0, 0);
    complete();
    CHECK(counter("round_trips") == 1);
    post(PUT, 0, 1, 0);
    post(ADD, 1, 1, FENCE); /* behind no get or atomic */
    complete();
    CHECK(counter("round_trips") == 2);
    post(GET, 0, 0, 0);
    post(PUT, 1, 1, FENCE);
    post(GET, 2, 0, 0);
    CHECK(counter("round_trips") == 4);
    post(ADD, 3, 1, FENCE);
    complete();
    CHECK(counter("round_trips") == 5);
}

int main(int argc, char **argv)
{
    static const scenario_t scenarios[] = {
        {"order", order},
        {"no_more_order", no_more_order},
        {"scatter_lists", scatter_lists},
        {"round_trips", round_trips},
        {0},
    };
    return rig_main(argc, argv, scenarios);
}
