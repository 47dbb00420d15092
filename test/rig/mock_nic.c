/* The rig has no RDMA device, so its windows have no exposure and the nic link reaches nobody. */
#include "ompi/mca/osc/rdma/transport/rdma/registered.h"
#include "ompi/mca/osc/rdma/transport/rdma/rdma.h"
#include "test/rig/rig.h"

bool oriel_nic_reaches(const oriel_window_t *window, int rank)
{
    (void) window, (void) rank;
    return false;
}

void oriel_nic_close(oriel_window_t *window)
{
    CHECK(window->exposure == NULL);
}

int oriel_nic_open(oriel_window_t *window, int rank, oriel_peer_t **target)
{
    (void) window, (void) rank, (void) target;
    check_failed("a target on the nic link", __FILE__, __LINE__);
}

oriel_table_status_t oriel_exposure_attach(oriel_exposure_t *exposure, oriel_region_t region,
                                           oriel_region_t *clash,
                                           bool *unregistered) /* NOLINT(*-non-const-parameter) */
{
    (void) exposure, (void) region, (void) clash, (void) unregistered;
    check_failed("an attach to an exposure", __FILE__, __LINE__);
}

oriel_table_status_t oriel_exposure_detach(oriel_exposure_t *exposure, uint64_t base)
{
    (void) exposure, (void) base;
    check_failed("a detach from an exposure", __FILE__, __LINE__);
}
