/* btl verbs, driven directly. test/tools/verbs_btl.sh has what each scenario needs. */
#include "test/strict_checks/rig.h"

#include "opal/mca/common/oriel/btl_extensions.h"
#include "opal/runtime/opal_progress.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORD = sizeof(uint64_t), MIB = 1 << 20, THREADS = 3, TRAIN = 1000 };

/* Soft-RoCE loses nothing and pins no queue. These two let it behave more as an adapter does. */
static atomic_int datagrams_to_lose;
static _Atomic size_t pinned_per_request;

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    __typeof__(ibv_create_ah) *real = NULL;
    *(void **) &real = dlsym(RTLD_NEXT, "ibv_create_ah");
    errno = ETIMEDOUT;
    return datagrams_to_lose-- > 0 ? NULL : real(pd, attr);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    __typeof__(ibv_create_qp) *real = NULL;
    *(void **) &real = dlsym(RTLD_NEXT, "ibv_create_qp");
    size_t bytes = pinned_per_request * qp_init_attr->cap.max_send_wr;
    return bytes == 0 || ibv_reg_mr(pd, map_pages(bytes / PAGE), bytes, 0) != NULL
               ? real(pd, qp_init_attr)
               : NULL;
}

static long pinned_bytes(void)
{
    char line[256];
    long kib = -1;
    FILE *file = fopen("/proc/self/status", "r");
    CHECK(file != NULL);
    while (fgets(line, sizeof line, file) != NULL) {
        kib = strncmp(line, "VmPin:", 6) == 0 ? strtol(line + 6, NULL, 10) : kib;
    }
    fclose(file);
    return kib * 1024;
}

static void wait_for(const atomic_int *done, int count)
{
    while (*done < count) {
        opal_progress();
    }
}

static bool is_accepted(int status)
{
    CHECK(status == OPAL_SUCCESS || status == OPAL_ERR_OUT_OF_RESOURCE);
    if (status != OPAL_SUCCESS) {
        opal_progress();
    }
    return status == OPAL_SUCCESS;
}

static void put_word(local_t from, remote_t to)
{
    atomic_int done = 0;
    while (!is_accepted(post_put(from, to, WORD, &done))) {
    }
    wait_for(&done, 1);
}

/* Each rank's target is the other. The first datagrams of both are lost, and their requests cross.
 */
static void both_at_once(void)
{
    CHECK(pinned_bytes() == 0);
    local_t mine = make_local(1, ANY);
    CHECK(pinned_bytes() <= MIB);
    remote_t own = {(uintptr_t) (mine.words + 1), {0}}, theirs;
    memcpy(&own.handle, mine.handle, btl->btl_registration_handle_size);
    MPI_Sendrecv(&own, sizeof own, MPI_BYTE, !rank, 0, &theirs, sizeof theirs, MPI_BYTE, !rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    target = endpoint_of(!rank);
    datagrams_to_lose = 2;
    *mine.words = 10 + (uint64_t) rank;
    put_word(mine, theirs);
    barrier();
    CHECK(mine.words[1] == 10 + (uint64_t) !rank && counter("connections") == 1);
    target = endpoint_of(TARGET);
}

/* From before the origin's first call, the target stays out of MPI until the data is there. */
static void first_contact(void)
{
    local_t mine = make_local(1, ANY);
    remote_t theirs = share(mine);
    char sign[256];
    snprintf(sign, sizeof sign, "%s/computing", getenv("TMPDIR"));
    if (rank == TARGET) {
        CHECK(counter("connections") == 0 && fclose(fopen(sign, "w")) == 0);
        while (*(volatile uint64_t *) mine.words == 0) {
            usleep(1000);
        }
        return;
    }
    while (unlink(sign) != 0) {
        usleep(1000);
    }
    *mine.words = 1;
    put_word(mine, theirs);
}

static void atomics(void)
{
    const uint64_t first = UINT64_C(0x0102030405060708), second = UINT64_C(0xf0e0d0c0b0a09080);
    local_t mine = make_local(1, ANY), exposed = make_local(1, ANY);
    *exposed.words = first;
    remote_t word = share(exposed);
    if (rank == ORIGIN) {
        atomic_int done = 0;
        uint64_t *old = mine.words;
        while (!is_accepted(btl->btl_atomic_op(btl, target, word.address, &word.handle,
                                               MCA_BTL_ATOMIC_ADD, 0xff, 0, MCA_BTL_NO_ORDER, NULL,
                                               NULL, NULL))) {
        }
        for (uint64_t i = 0; i < 2; i++) {
            CHECK(is_accepted(btl->btl_atomic_cswap(
                btl, target, &old[i], word.address, mine.handle, &word.handle, first + i * 0xff,
                second, ORIEL_BTL_FENCE, MCA_BTL_NO_ORDER, count_completion, &done, NULL)));
        }
        wait_for(&done, 2);
        CHECK(old[0] == first + 0xff && old[1] == first + 0xff);
    }
    barrier();
    CHECK(rank != TARGET || *exposed.words == second);
}

static remote_t shared_words;

/* Small puts to a word of its own, with a few additions to the common one among them. */
static void *post_train(void *slot)
{
    remote_t own = {shared_words.address + (uintptr_t) slot * WORD, shared_words.handle};
    local_t result = make_local(1, MCA_BTL_REG_FLAG_LOCAL_WRITE);
    atomic_int done = 0;
    for (uint64_t i = 1; i <= TRAIN; i++) {
        while (!is_accepted(i % 100 == 1 ? btl->btl_atomic_fop(
                                btl, target, result.words, shared_words.address, result.handle,
                                &shared_words.handle, MCA_BTL_ATOMIC_ADD, 1, 0, MCA_BTL_NO_ORDER,
                                count_completion, &done, NULL)
                                         : post_put((local_t){&i, NULL}, own, WORD, &done))) {
        }
    }
    wait_for(&done, TRAIN);
    return NULL;
}

/* The target's threads go through the device to their own process. */
static void trains(void)
{
    local_t exposed = make_local(1, ANY);
    shared_words = share(exposed);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) {
        CHECK(pthread_create(&threads[i], NULL, post_train,
                             (void *) (1 + i + (uintptr_t) rank * THREADS))
              == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    barrier();
    for (int i = 0; rank == TARGET && i <= 2 * THREADS; i++) {
        CHECK(exposed.words[i] == (i == 0 ? 2 * THREADS * TRAIN / 100 : TRAIN));
    }
}

/* Without a progress call in between, few are signaled, and yet each gets its callback. */
static void signaling(void)
{
    enum { PUTS = 101 };
    local_t mine = make_local(1, ANY);
    remote_t theirs = share(mine);
    put_word(mine, theirs);
    unsigned long before = counter("completions");
    atomic_int done = 0;
    for (int i = 0; i < PUTS; i++) {
        CHECK(post_put(mine, theirs, WORD, &done) == OPAL_SUCCESS);
    }
    wait_for(&done, PUTS);
    CHECK(counter("completions") - before < PUTS / 8);
}

/* Unused registrations fill the limit of 8 MiB. A whole queue would not fit even without them. */
static void connects_at_the_limit(void)
{
    local_t mine = make_local(1, ANY);
    remote_t theirs = share(mine);
    for (int i = 0; i < 10; i++) {
        btl->btl_deregister_mem(btl, make_local(MIB / PAGE, ANY).handle);
    }
    CHECK(pinned_bytes() > 6L * MIB && pinned_bytes() <= 7L * MIB);
    pinned_per_request = 64 << 10;
    barrier();
    if (rank == ORIGIN) {
        put_word(mine, theirs);
    }
    barrier();
    CHECK(counter("connections") == 1);
}

/* The rest end the job. */

static void target_cannot_connect(void)
{
    local_t mine = make_local(1, ANY);
    pinned_per_request = rank == TARGET ? 8 * MIB : 0;
    remote_t theirs = share(mine);
    if (rank == ORIGIN) {
        put_word(mine, theirs);
    }
}

static void no_remote_write(void)
{
    local_t mine = make_local(1, MCA_BTL_REG_FLAG_REMOTE_READ);
    remote_t theirs = share(mine);
    if (rank == ORIGIN) {
        put_word(mine, theirs);
    }
}

static void port_goes_down(void)
{
    make_local(1, ANY);
    barrier();
    CHECK(rank != ORIGIN || system("ip link set spare down") == 0); /* NOLINT(cert-env33-c) */
    pause();
}

int main(int argc, char **argv)
{
    static const scenario_t scenarios[] = {
        {"both_at_once", both_at_once},
        {"first_contact", first_contact},
        {"atomics", atomics},
        {"trains", trains},
        {"signaling", signaling},
        {"connects_at_the_limit", connects_at_the_limit},
        {"target_cannot_connect", target_cannot_connect},
        {"no_remote_write", no_remote_write},
        {"port_goes_down", port_goes_down},
        {0},
    };
    return rig_main(argc, argv, scenarios);
}
