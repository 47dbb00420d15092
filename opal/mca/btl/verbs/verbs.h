/* btl verbs: a one-sided BTL on libibverbs, for InfiniBand and RoCE. This is what its files share.
 *
 * MPI_Init only chooses a port and publishes its address. The device is opened, and memory pinned,
 * at the first registration: no peer can reach this process before it has a handle from it. So each
 * handle also says where its owner listens for connections.
 *
 * It assumes this of a device, by rdma-core's manual and the sources of the mlx5, irdma and bnxt_re
 * providers. Only Soft-RoCE has run.
 * - Atomics that it reports take and give words in the processor's byte order. mlx5 reports no
 *   others, bnxt_re passes operands little-endian, and irdma has them only with
 *   IRDMA_FEATURE_ATOMIC_OPS. The BTL skips ports in iWARP mode.
 * - IBV_SEND_FENCE waits for earlier gets and atomics: mlx5 sets its fence bit, irdma its read
 *   fence, and bnxt_re its unconditional fence.
 * - It may refuse an inline size: irdma takes 101 bytes at most, and bnxt_re 96.
 * - It holds back gets and atomics past the number that the two devices report, 16 at most. The
 *   length of a transfer, and of a scatter list up to 12, follow their reports too.
 * - ibv_reg_dmabuf_mr may be missing. All three have it, and Soft-RoCE does not.
 */
#ifndef ORIEL_VERBS_H
#define ORIEL_VERBS_H

#include "opal/mca/common/oriel/btl_extensions.h"

#include <infiniband/verbs.h>
#include <stdatomic.h>

enum { ORIEL_VERBS_MAX_IOVECS = 12 }; /* what a request of 256 bytes holds on mlx5 */

struct mca_btl_base_registration_handle_t {
    uint32_t lkey, rkey;
    uint32_t listener; /* the number of the owner's datagram queue pair */
};
typedef struct mca_btl_base_registration_handle_t oriel_verbs_handle_t;

/** The MCA parameters; component.c describes them. */
typedef struct {
    char *device;
    unsigned port;
    int gid_index;
    unsigned pkey_index, service_level, traffic_class;
    unsigned queue_depth, max_inline;
    unsigned timeout, connect_timeout;
} oriel_verbs_settings_t;

/** What a process publishes. */
typedef struct {
    uint64_t cookie; /* random: it names the process, and only those who know it may connect */
    union ibv_gid gid;
    uint32_t rank;
    uint16_t lid;
    uint8_t link_layer, gid_type, mtu;
    uint8_t max_fetches; /* the gets and atomics that it serves at once on one connection */
    char host[30];       /* for messages; may be cut short */
} oriel_verbs_address_t;

/** The port in use. Constant after MPI_Init. */
typedef struct {
    char device[IBV_SYSFS_NAME_MAX];
    uint8_t number, gid_index;
    struct ibv_device_attr limits;
    struct ibv_port_attr state;
    oriel_verbs_address_t address;
} oriel_verbs_port_t;

typedef struct {
    atomic_ulong operations, completions, connections;
} oriel_verbs_counters_t;

extern oriel_verbs_settings_t oriel_verbs_settings;
extern oriel_verbs_port_t oriel_verbs_port;
extern oriel_verbs_counters_t oriel_verbs_counters;

/** Set up the module for the chosen port. Its finalize undoes whatever it starts later. */
mca_btl_base_module_t *oriel_verbs_module_init(mca_btl_base_component_t *component);

/** Say something under btl_base_verbose. */
__attribute__((format(printf, 1, 2))) void oriel_verbs_trace(const char *format, ...);

/** Print the cause, with the port and `peer` unless that is NULL, and end the job. Any thread. */
__attribute__((format(printf, 2, 3))) _Noreturn void
oriel_verbs_fatal(const oriel_verbs_address_t *peer, const char *format, ...);

static inline unsigned oriel_verbs_min(unsigned a, unsigned b)
{
    return a < b ? a : b;
}

#endif /* ORIEL_VERBS_H */
