/* The facts that decide whether btl ucp comes up. Needs neither Open MPI nor UCX. */
#ifndef ORIEL_UCP_CHOICE_H
#define ORIEL_UCP_CHOICE_H

#include <stdbool.h>

/** A BTL module that is up already. */
typedef struct {
    const char *name;
    bool is_one_sided; /* it has put, get and fetching atomics */
} oriel_ucp_other_t;

/** Whether the value of the parameter `btl`, which may be NULL, asks for ucp by name. */
bool oriel_ucp_is_named(const char *selection);

/** Whether that module does across nodes what btl ucp would. */
bool oriel_ucp_is_rival(oriel_ucp_other_t other);

/** Whether that directory of sysfs exists and lists a device. */
bool oriel_ucp_has_device(const char *directory);

/** Whether the text from ucp_context_print_info lists a transport whose hardware does RDMA. */
bool oriel_ucp_lists_rdma(const char *context_info);
bool oriel_ucp_lists_tcp(const char *context_info);

#endif /* ORIEL_UCP_CHOICE_H */
