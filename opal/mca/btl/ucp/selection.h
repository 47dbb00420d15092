/* The facts that decide whether btl ucp comes up, and on which of UCX's transports. Needs neither
 * Open MPI nor UCX. UCP has no query for its transports, so they are read from what it prints. */
#ifndef ORIEL_UCP_SELECTION_H
#define ORIEL_UCP_SELECTION_H

#include <stdbool.h>

/** Whether the value of the parameter `btl`, which may be NULL, asks for ucp by name. */
bool oriel_ucp_is_named(const char *selection);

/** Whether the BTL of that name reaches no other node. */
bool oriel_ucp_is_local_btl(const char *name);

/** Whether that directory of sysfs exists and lists a device. */
bool oriel_ucp_has_device(const char *directory);

/** The network transports that UCX's own settings have left it. */
typedef struct {
    char list[256]; /* a value for UCX_TLS that names them alone; empty if there is none */
    bool has_tcp;
    bool has_rdma;           /* one of them does puts and gets in hardware */
    unsigned pinning_ifaces; /* pairs of a transport and a port that pin buffers of their own */
    unsigned pinning_mds;    /* memory domains (adapters), each of which pins what is registered */
} oriel_ucp_transports_t;

/** From the text of ucp_context_print_info. */
oriel_ucp_transports_t oriel_ucp_read_transports(const char *context_info);

/** From the text of ucp_worker_print_info: whether an adapter does the atomics. If not, UCP sends
 *  them as messages. It uses an adapter only if that has add, and, or, xor, swap and
 *  compare-and-swap. */
bool oriel_ucp_has_device_atomics(const char *worker_info);

#endif /* ORIEL_UCP_SELECTION_H */
