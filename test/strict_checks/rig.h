/* Driving a BTL directly, on two ranks: rank 0 is the origin and rank 1 the target. */
#ifndef STRICT_RIG_H
#define STRICT_RIG_H

#include "ompi_config.h"

#include "opal/mca/btl/btl.h"
#include "test/btl_strict/device.h"
#include "test/strict_checks/check.h"

enum { ORIGIN, TARGET, PAGE = 4096, ANY = MCA_BTL_REG_FLAG_ACCESS_ANY };

/** Registered memory of this rank. */
typedef struct {
    uint64_t *words;
    strict_handle_t *handle;
} local_t;

/** The target's, as any rank names it. */
typedef struct {
    uint64_t address;
    strict_handle_t handle;
} remote_t;

typedef struct {
    const char *name;
    void (*run)(void);
} scenario_t;

extern mca_btl_base_module_t *btl;
extern strict_endpoint_t *target;

/** Run the scenarios that the arguments name, on every rank. The list ends with zeros. */
int rig_main(int argc, char **argv, const scenario_t *scenarios);

/** Also sets `btl`. */
strict_endpoint_t *endpoint_of(int peer_rank);

void *map_pages(size_t count);
strict_handle_t *try_register(void *base, size_t size, uint32_t rights);
local_t make_local(size_t pages, uint32_t rights);

/** Collective: the target's `memory`. */
remote_t share(local_t memory);

void barrier(void);

/** A callback that increments the atomic_int that is its context. */
void count_completion(mca_btl_base_module_t *module, strict_endpoint_t *endpoint, void *local,
                      strict_handle_t *handle, void *context, void *data, int status);

/* These post once, and return what the BTL does. `done` may be NULL. */
int post_put(local_t from, remote_t to, size_t size, atomic_int *done);
int post_get(local_t into, remote_t from, size_t size, atomic_int *done);

/* These retry a refusal, and flush. The atomics fetch into `into`. */
void put(local_t from, remote_t to, size_t size);
void get(local_t into, remote_t from, size_t size);
void fetch(local_t into, remote_t word, mca_btl_base_atomic_op_t op, uint64_t operand, int flags);
void compare_swap(local_t into, remote_t word, uint64_t compare, uint64_t value, int flags);
void reduce(remote_t word, mca_btl_base_atomic_op_t op, uint64_t operand, int flags);

#endif /* STRICT_RIG_H */
