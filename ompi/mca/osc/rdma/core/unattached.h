/* Memory of this process's that no table vouches for: ask the kernel before touching it. */
#ifndef ORIEL_UNATTACHED_H
#define ORIEL_UNATTACHED_H

#include "ompi/mca/osc/rdma/core/action.h"
#include "ompi/mca/osc/rdma/core/layout.h"
#include "ompi/mca/osc/rdma/core/settings.h"

/** Whether the owner must ask before it applies this action. */
ORIEL_INLINE bool oriel_action_is_suspect(oriel_action_t action)
{
    return (action.traits & ORIEL_UNATTACHED) || oriel_settings.check_memory;
}

/** Whether every byte is mapped and allows the action. Before Linux 5.14, only whether it is
 * mapped. */
bool oriel_run_is_usable(oriel_run_t run, oriel_action_t action);
bool oriel_buffer_is_usable(const oriel_buffer_t *buffer, oriel_action_t action);

#endif /* ORIEL_UNATTACHED_H */
