#include "opal/mca/common/oriel/compat/osc_name.h"

#if ORIEL_OMPI_IS_5
#include "opal/mca/base/mca_base_alias.h"
#endif

void oriel_compat_announce_osc(void)
{
#if ORIEL_OMPI_IS_5
    if (mca_base_alias_lookup("ompi", "osc", ORIEL_OSC_NAME) == NULL) {
        (void) mca_base_alias_register("ompi", "osc", ORIEL_OSC_NAME, "rdma",
                                       MCA_BASE_ALIAS_FLAG_NONE);
    }
#endif
}
