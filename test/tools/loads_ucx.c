/* Prints whether starting MPI has loaded UCX. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("UCX is %s\n", dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD) ? "loaded" : "absent");
    MPI_Finalize();
    return 0;
}
