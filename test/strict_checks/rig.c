#include "test/strict_checks/rig.h"

#include "ompi/communicator/communicator.h"
#include "ompi/mca/bml/base/base.h"

#include <string.h>
#include <sys/mman.h>

mca_btl_base_module_t *btl;
strict_endpoint_t *target;

strict_endpoint_t *endpoint_of(int peer_rank)
{
    mca_bml_base_endpoint_t *peer =
        mca_bml_base_get_endpoint(ompi_comm_peer_lookup(MPI_COMM_WORLD, peer_rank));
    for (size_t i = 0; i < mca_bml_base_btl_array_get_size(&peer->btl_rdma); i++) {
        mca_bml_base_btl_t *route = &peer->btl_rdma.bml_btls[i];
        if (strcmp(route->btl->btl_component->btl_version.mca_component_name, btl_name()) == 0) {
            btl = route->btl;
            return route->btl_endpoint;
        }
    }
    check_failed("the BTL reaches that rank", __FILE__, __LINE__);
}

int rig_main(int argc, char **argv, const scenario_t *scenarios)
{
    check_start(true);
    CHECK(argc >= 2 && ranks == 2);
    target = endpoint_of(TARGET);
    for (int i = 1; i < argc; i++) {
        const scenario_t *scenario = scenarios;
        while (strcmp(scenario->name, argv[i]) != 0) {
            CHECK((++scenario)->name != NULL);
        }
        scenario->run();
        barrier();
    }
    check_finish();
    return 0;
}

void *map_pages(size_t count)
{
    void *pages = mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

strict_handle_t *try_register(void *base, size_t size, uint32_t rights)
{
    return btl->btl_register_mem(btl, MCA_BTL_ENDPOINT_ANY, base, size, rights);
}

local_t make_local(size_t pages, uint32_t rights)
{
    /* With a gap on each side, so that no cache merges it with a neighbour. */
    local_t memory = {.words = (uint64_t *) ((char *) map_pages(pages + 2) + PAGE)};
    memory.handle = try_register(memory.words, pages * PAGE, rights);
    CHECK(memory.handle != NULL);
    return memory;
}

remote_t share(local_t memory)
{
    remote_t remote = {(uintptr_t) memory.words, {0}};
    CHECK(btl->btl_registration_handle_size <= sizeof remote.handle);
    memcpy(&remote.handle, memory.handle, btl->btl_registration_handle_size);
    MPI_Bcast(&remote, sizeof remote, MPI_BYTE, TARGET, MPI_COMM_WORLD);
    return remote;
}

void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

void count_completion(mca_btl_base_module_t *module, strict_endpoint_t *endpoint, void *local,
                      strict_handle_t *handle, void *context, void *data, int status)
{
    (void) local;
    (void) handle;
    (void) data;
    CHECK(module == btl && endpoint == target && status == OPAL_SUCCESS);
    ++*(atomic_int *) context;
}

int post_put(local_t from, remote_t to, size_t size, atomic_int *done)
{
    return btl->btl_put(btl, target, from.words, to.address, from.handle, &to.handle, size, 0,
                        MCA_BTL_NO_ORDER, done ? count_completion : NULL, done, NULL);
}

int post_get(local_t into, remote_t from, size_t size, atomic_int *done)
{
    return btl->btl_get(btl, target, into.words, from.address, into.handle, &from.handle, size, 0,
                        MCA_BTL_NO_ORDER, done ? count_completion : NULL, done, NULL);
}

static bool completes(int status)
{
    CHECK(status == OPAL_SUCCESS || status == OPAL_ERR_OUT_OF_RESOURCE);
    btl->btl_flush(btl, target);
    return status == OPAL_SUCCESS;
}

void put(local_t from, remote_t to, size_t size)
{
    while (!completes(post_put(from, to, size, NULL))) {
    }
}

void get(local_t into, remote_t from, size_t size)
{
    while (!completes(post_get(into, from, size, NULL))) {
    }
}

void fetch(local_t into, remote_t word, mca_btl_base_atomic_op_t op, uint64_t operand, int flags)
{
    while (!completes(btl->btl_atomic_fop(btl, target, into.words, word.address, into.handle,
                                          &word.handle, op, operand, flags, MCA_BTL_NO_ORDER, NULL,
                                          NULL, NULL))) {
    }
}

void compare_swap(local_t into, remote_t word, uint64_t compare, uint64_t value, int flags)
{
    while (!completes(btl->btl_atomic_cswap(btl, target, into.words, word.address, into.handle,
                                            &word.handle, compare, value, flags, MCA_BTL_NO_ORDER,
                                            NULL, NULL, NULL))) {
    }
}

void reduce(remote_t word, mca_btl_base_atomic_op_t op, uint64_t operand, int flags)
{
    while (!completes(btl->btl_atomic_op(btl, target, word.address, &word.handle, op, operand,
                                         flags, MCA_BTL_NO_ORDER, NULL, NULL, NULL))) {
    }
}
