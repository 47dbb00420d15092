/* oriel-probe, the MPI program behind orielrun --check. Every job of it has two ranks. */
#ifndef ORIEL_PROBE_H
#define ORIEL_PROBE_H

#include "ompi_config.h"

#include <mpi.h>
#include <stdbool.h>

#include "opal/mca/btl/btl.h"

/* main.c */

int my_rank(void);

/** Print "probe: " and then a line for check.bash, whose first word is its key. */
__attribute__((format(printf, 1, 2))) void tell(const char *format, ...);

bool ranks_share_a_node(void);

/** False for MPI_WIN_NULL. */
bool is_oriel_window(MPI_Win window);

typedef struct {
    char text[512]; /* separated by spaces */
} btl_names_t;

/** The components of this rank's BTLs that are up and pass the filter, which may be NULL. */
btl_names_t btl_names(bool (*filter)(const mca_btl_base_module_t *btl));
bool sends_off_node(const mca_btl_base_module_t *btl);
bool does_rdma_off_node(const mca_btl_base_module_t *btl);

/* machine.c */

/** Collective. Prints findings. The window is an allocated one, or MPI_WIN_NULL if none was made.
 */
void probe_machine(MPI_Win window);

/* transfers.c */

/** Collective. Rank 0 accesses rank 1, and tells what it found. Unless `is_thorough`, it only tries
 *  a computing target. */
void probe_transfers(bool is_thorough);

#endif /* ORIEL_PROBE_H */
