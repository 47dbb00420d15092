/* GPU memory through btl verbs, ON STAND-INS: the driver of test/gpu, and below, what a kernel with
 * the vendor's modules would do. The data does move by the Soft-RoCE device. */
#include "support/gpu.h"
#include "support/route.h"
#include "support/verbs.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 256 << 10, MTU = 4096, ROUNDS = 3 };

static enum kernel { WITH_PEER_MEMORY, WITH_DMA_BUF, WITH_NEITHER } kernel;
static int registrations; /* of GPU memory */

static struct ibv_mr *register_at(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                  unsigned access)
{
    __typeof__(ibv_reg_mr_iova2) *real = NULL;
    *(void **) &real = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");
    return real(pd, address, length, iova, access);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access)
{
    standin_bus_address_t *translate = NULL;
    *(void **) &translate = dlsym(RTLD_DEFAULT, "standin_bus_address");
    void *on_bus = kernel == WITH_PEER_MEMORY && translate ? translate((uintptr_t) addr) : NULL;
    registrations += on_bus != NULL;
    return register_at(pd, on_bus != NULL ? on_bus : addr, length, iova, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access)
{
    if (kernel != WITH_DMA_BUF) {
        errno = EOPNOTSUPP;
        return NULL;
    }
    void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                       lseek(fd, 0, SEEK_CUR) + (off_t) offset);
    EXPECT(pages != MAP_FAILED, true);
    registrations++;
    return register_at(pd, pages, length, iova, (unsigned) access);
}

/* Rank 1 puts from its GPU to the second half of rank 0's allocation, and gets that back. The
 * stand-in reuses addresses, so a stale registration would show. */
static void exchange(MPI_Win win, int seed)
{
    static char data[BYTES];
    char *memory = gpu_allocate(GPU_PLAIN, 2 * BYTES), *half = memory + BYTES;
    long packets = verbs_packets();
    registrations = 0;
    for (int round = 0; round < ROUNDS; round++) {
        fill_random(data, BYTES, (uint64_t) seed * ROUNDS + (uint64_t) round);
        if (rank == 0) {
            MPI_Win_attach(win, half, BYTES);
        }
        MPI_Aint base = address_on(0, half);
        if (rank == 1) {
            gpu_write(half, data, BYTES);
            MPI_Put(half, BYTES, MPI_BYTE, 0, base, BYTES, MPI_BYTE, win);
            MPI_Win_flush(0, win);
            gpu_fill(half, 0, BYTES);
            MPI_Get(half, BYTES, MPI_BYTE, 0, base, BYTES, MPI_BYTE, win);
        }
        settle(win);
        EXPECT_ON_GPU(half, data, BYTES);
        if (rank == 0) {
            MPI_Win_detach(win, half);
        }
    }
    if (kernel != WITH_NEITHER) {
        AT_LEAST(verbs_packets() - packets, 2 * ROUNDS * BYTES / MTU);
        AT_LEAST(registrations, 1);
        AT_MOST(registrations, 2); /* the origin's second has write access too */
    }
    gpu_free(memory);
}

int main(int argc, char **argv)
{
    cuda();
    route_may_fall_back = true;
    start(argc, argv, MPI_THREAD_SINGLE);
    MPI_Win win = open_dynamic();
    for (kernel = WITH_PEER_MEMORY; kernel <= WITH_NEITHER; kernel++) {
        describe("kernel %d", kernel);
        exchange(win, 1);
        exchange(win, 2);
    }
    close_window(&win);
    return finish();
}
