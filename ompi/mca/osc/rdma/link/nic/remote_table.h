/* Reading another rank's region table with gets.
 *
 * The bytes of one get arrive in no order, so a leaf takes three in a row: its version, then its
 * rows and the handle, then its version again. Branches only point the way and are not validated.
 * No handle is used before that last get. Callers hold the process lock.
 */
#ifndef ORIEL_REMOTE_TABLE_H
#define ORIEL_REMOTE_TABLE_H

#include "ompi/mca/osc/rdma/link/nic/section.h"

/** The caller sets the first three and zeroes the rest. */
typedef struct {
    oriel_place_t control, section;
    int ranks;
    oriel_ref_t root; /* as last seen */
    oriel_ref_t leaf; /* likewise, with its bounds: a shortcut, which is validated like any way */
    uint64_t leaf_first, leaf_last;
    unsigned char *chunks; /* their locators, sorted by ref */
    uint64_t chunk_count;
    unsigned char *handle_blocks; /* their locators */
    uint64_t handle_block_count;
} oriel_remote_table_t;

void oriel_remote_table_destroy(oriel_remote_table_t *table);

oriel_table_status_t oriel_remote_table_find(oriel_remote_table_t *table, uint64_t address,
                                             oriel_region_t *found, oriel_handle_t *handle);
oriel_table_status_t oriel_remote_table_nearest(oriel_remote_table_t *table, uint64_t address,
                                                oriel_region_t *found);

#endif /* ORIEL_REMOTE_TABLE_H */
