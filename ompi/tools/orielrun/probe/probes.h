/* The probes of orielrun --check. Each tries one thing and prints a finding. */
#ifndef ORIEL_PROBE_PROBES_H
#define ORIEL_PROBE_PROBES_H

#include <mpi.h>
#include <stdbool.h>

/* routes.c: collective over two ranks. The window is an allocated one of one long, Oriel's. */
void probe_node_routes(MPI_Win window);
void probe_btls(void);
bool put_takes_the_nic(MPI_Win window);

/* monitors.c and limits.c: for one rank. */
void probe_monitors(void);
void probe_limits(void);

#endif /* ORIEL_PROBE_PROBES_H */
