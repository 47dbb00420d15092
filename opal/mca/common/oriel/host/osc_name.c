#include "opal/mca/common/oriel/host/osc_name.h"

#if ORIEL_HOST_IS_5
#include "opal/mca/base/mca_base_alias.h"
#endif

void oriel_host_announce_osc(void)
{
#if ORIEL_HOST_IS_5
    if (mca_base_alias_lookup("ompi", "osc", ORIEL_OSC_NAME) == NULL) {
        (void) mca_base_alias_register("ompi", "osc", ORIEL_OSC_NAME, "rdma",
                                       MCA_BASE_ALIAS_FLAG_NONE);
    }
#endif
}
