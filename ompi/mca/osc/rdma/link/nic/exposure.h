/* The exposure: all that this rank has registered for one window.
 *
 * It is the owner's side of section.h. Callers hold the process lock.
 */
#ifndef ORIEL_EXPOSURE_H
#define ORIEL_EXPOSURE_H

#include "opal/class/opal_hash_table.h"

#include "ompi/mca/osc/rdma/link/nic/section.h"
#include "ompi/mca/osc/rdma/link/window.h"

enum { ORIEL_PARTING_REGIONS = 32 };

typedef struct oriel_exposure {
    oriel_window_t *window;
    oriel_section_t *section;
    struct oriel_nic_peer **peers; /* by rank; the link's */

    /* Regions that have been detached while a push is still under way. */
    oriel_region_t parting[ORIEL_PARTING_REGIONS];
    unsigned parting_count;

    oriel_registration_t *kept; /* until the window goes */
    size_t kept_count;
    unsigned char *blocks[ORIEL_SHELVES][ORIEL_SHELF_BLOCKS];

    /* The shelf of handles: a slot for each registration that some attached region has. */
    struct oriel_handle_slot *slots;
    uint32_t slot_count, first_free_slot;
    opal_hash_table_t slot_of_registration;
} oriel_exposure_t;

/** Register this rank's parts and fill in its card. NULL if it cannot.
 */
oriel_exposure_t *oriel_exposure_create(oriel_window_t *window);
void oriel_exposure_destroy(oriel_exposure_t *exposure);

const oriel_nic_card_t *oriel_exposure_card(const oriel_exposure_t *exposure, int rank);

/** The start of a part of a rank that has a card. Its endpoint is NULL if the device has none. */
oriel_place_t oriel_exposure_place(const oriel_exposure_t *exposure, int rank, oriel_part_t part);

/** As oriel_window_attach and oriel_window_detach. */
oriel_table_status_t oriel_exposure_attach(oriel_exposure_t *exposure, oriel_region_t region,
                                           oriel_region_t *clash, bool *unregistered);
oriel_table_status_t oriel_exposure_detach(oriel_exposure_t *exposure, uint64_t base);

#endif /* ORIEL_EXPOSURE_H */
