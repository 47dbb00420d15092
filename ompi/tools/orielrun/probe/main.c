/* oriel-probe TOPIC: the two-rank jobs of orielrun --check.
 *
 *   machine    prints findings; the first is whether Oriel is selected
 *   selection  prints "yes" if it is
 *   rdma       prints "yes" if a put takes the nic link
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/orielrun/probe/finding.h"
#include "ompi/tools/orielrun/probe/probes.h"

static bool is_oriels(MPI_Win window)
{
    MPI_Info info;
    int length = 0, has_key = 0;
    if (window == MPI_WIN_NULL) {
        return false;
    }
    MPI_Win_get_info(window, &info);
    MPI_Info_get_valuelen(info, "oriel_version", &length, &has_key);
    MPI_Info_free(&info);
    return has_key;
}

static void probe_machine(MPI_Win window, int rank)
{
    if (!is_oriels(window)) {
        missing("orielrun",
                "remove what sets osc, osc_rdma_priority or osc_rdma_link: an option, an OMPI_MCA_ "
                "variable or a parameter file",
                window != MPI_WIN_NULL ? "another component serves the windows"
                                       : "no window can be made");
        return;
    }
    found("orielrun", "selects Oriel");
    if (rank == 0) {
        probe_limits();
        probe_monitors();
    }
    probe_node_routes(window);
    probe_btls();
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "oriel-probe is started by orielrun --check\n");
        return EXIT_FAILURE;
    }
    const char *topic = argv[1];
    MPI_Win window = MPI_WIN_NULL;
    long *base = NULL;
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window)
        != MPI_SUCCESS) {
        window = MPI_WIN_NULL;
    }
    if (strcmp(topic, "machine") == 0) {
        probe_machine(window, rank);
    } else if (is_oriels(window) && (strcmp(topic, "rdma") != 0 || put_takes_the_nic(window))
               && rank == 0) {
        puts("yes");
    }
    if (window != MPI_WIN_NULL) {
        MPI_Win_free(&window);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
