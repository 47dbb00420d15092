// btl_hazard NAME [LIBRARY]: loads the library, and prints why Oriel would pass over a BTL of that
// name in this process, or "safe".
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#include "opal/mca/common/oriel/compat/btl.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (argc > 2 && dlopen(argv[2], RTLD_NOW | RTLD_LOCAL) == NULL) {
        puts(dlerror());
        return 1;
    }
    mca_btl_base_component_t component = {0};
    mca_btl_base_module_t module = {.btl_component = &component};
    snprintf(component.btl_version.mca_component_name,
             sizeof component.btl_version.mca_component_name, "%s", argv[1]);
    const char *hazard = oriel_btl_hazard(&module);
    puts(hazard != NULL ? hazard : "safe");
    return MPI_Finalize();
}
