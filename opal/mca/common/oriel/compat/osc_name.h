/* The name under which the host loads Oriel's osc; OSC_NAME in SERIES.env must agree.
 *
 * 4.1 lets it shadow the stock rdma. 5.0 has that one built in and skips a file of the same name,
 * so there it is oriel, with rdma as an alias.
 */
#ifndef ORIEL_COMPAT_OSC_NAME_H
#define ORIEL_COMPAT_OSC_NAME_H

#include "opal/mca/common/oriel/compat/series.h"

#if ORIEL_OMPI_IS_5
#define ORIEL_OSC_NAME "oriel"
#define ORIEL_OSC_COMPONENT mca_osc_oriel_component
#else
#define ORIEL_OSC_NAME "rdma"
#define ORIEL_OSC_COMPONENT mca_osc_rdma_component
#endif

/** Make `--mca osc rdma` load it. The osc is too late for that, so the rcache and the mpool, which
 *  the host registers earlier, both call this: either may be left out. */
void oriel_compat_announce_osc(void);

#endif /* ORIEL_COMPAT_OSC_NAME_H */
