/* The stock osc rdma, where the host loads it beside Oriel's. */
#ifndef ORIEL_OSC_COMPAT_STOCK_OSC_H
#define ORIEL_OSC_COMPAT_STOCK_OSC_H

#include "ompi_config.h"

#include <stdio.h>
#include <string.h>

#include "ompi/mca/osc/base/base.h"
#include "ompi/mca/osc/osc.h"

#include "opal/mca/common/oriel/compat/series.h"

static inline int oriel_compat_decline(struct ompi_win_t *win, void **base, size_t size,
                                       int disp_unit, struct ompi_communicator_t *comm,
                                       opal_info_t *info, int flavor)
{
    (void) win, (void) base, (void) size, (void) disp_unit, (void) comm, (void) info, (void) flavor;
    return -1;
}

/** Keep it from bidding. A higher bid would not do: both read osc_rdma_priority, and it wins ties.
 */
static inline void oriel_compat_retire_stock_osc(const ompi_osc_base_component_t *ours)
{
    mca_base_component_list_item_t *item = NULL;
    OPAL_LIST_FOREACH(item, &ompi_osc_base_framework.framework_components,
                      mca_base_component_list_item_t)
    {
        ompi_osc_base_component_t *other = (ompi_osc_base_component_t *) item->cli_component;
        if (other != ours && strcmp(other->osc_version.mca_component_name, "rdma") == 0) {
            other->osc_query = oriel_compat_decline;
        }
    }
}

/** osc/monitoring wraps only components whose names it was built with, and the host unloads a
 *  component by the name that it was loaded under. So it is rdma only while it runs. */
static inline void oriel_compat_rename_osc(ompi_osc_base_component_t *ours, const char *name)
{
    (void) snprintf(ours->osc_version.mca_component_name,
                    sizeof ours->osc_version.mca_component_name, "%s", name);
}

#endif /* ORIEL_OSC_COMPAT_STOCK_OSC_H */
