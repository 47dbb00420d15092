/* The host's BTL interface, and the flag by which a BTL promises that a put's callback means that
 * the data has landed. 4.1 has no such flag. */
#ifndef ORIEL_HOST_BTL_H
#define ORIEL_HOST_BTL_H

#include "opal/mca/common/oriel/host/series.h"

#include "opal/mca/btl/btl.h"

#if ORIEL_HOST_IS_5
#define ORIEL_BTL_REMOTE_COMPLETION MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION
#else
#define ORIEL_BTL_REMOTE_COMPLETION 0
#endif

#endif /* ORIEL_HOST_BTL_H */
