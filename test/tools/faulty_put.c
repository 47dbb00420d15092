// A library to preload. On the route that osc_rdma_link forces, large puts go wrong in the way that
// FAULT_message or FAULT_nic names: corrupt, hang or abort.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int MPI_Put(const void *buffer, int count, MPI_Datatype type, int rank, MPI_Aint displacement,
            int target_count, MPI_Datatype target_type, MPI_Win window)
{
    char name[64];
    snprintf(name, sizeof name, "FAULT_%s", getenv("OMPI_MCA_osc_rdma_link"));
    const char *setting = getenv(name);
    const char *fault = count > 1 << 16 && setting != NULL ? setting : "";
    if (strcmp(fault, "corrupt") == 0) {
        count--, target_count--;
    } else if (strcmp(fault, "hang") == 0) {
        sleep(600);
    } else if (strcmp(fault, "abort") == 0) {
        fprintf(stderr, "Error: the adapter is on fire\n");
        _exit(3);
    }
    return PMPI_Put(buffer, count, type, rank, displacement, target_count, target_type, window);
}
