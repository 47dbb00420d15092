/* For readers that cannot map a region table, and fetch copies of its nodes instead. */
#ifndef ORIEL_REGION_LOOKUP_H
#define ORIEL_REGION_LOOKUP_H

#include "opal/mca/common/oriel/region_table/region_node.h"

/** What one leaf said about an address at one moment. A region of length 0 stands for none. */
typedef struct {
    oriel_region_t below; /* the last that starts at or below the address */
    oriel_region_t above; /* the one after that */
    uint64_t first, last;
} oriel_leaf_view_t;

/** Where a branch sends `address`. The copy may be torn, and then so is the answer. */
oriel_ref_t oriel_branch_way(const oriel_node_t *branch, uint64_t address);

/** Likewise for a leaf. False if it does not cover `address`. */
bool oriel_leaf_view(const oriel_node_t *leaf, uint64_t address, oriel_leaf_view_t *view);

/** Get a valid view from the leaf that covers `address`; ORIEL_TABLE_ABSENT for an empty table. */
typedef oriel_table_status_t oriel_leaf_finder_t(void *context, uint64_t address,
                                                 oriel_leaf_view_t *view);

/** As oriel_table_nearest. */
oriel_table_status_t oriel_table_nearest_by(oriel_leaf_finder_t *find, void *context,
                                            uint64_t address, oriel_region_t *found);

#endif /* ORIEL_REGION_LOOKUP_H */
