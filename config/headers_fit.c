/* For configure: compares what Open MPI's headers say with what its libraries were built with. */
#include "ompi/mca/common/compat/layouts.h"

#include <dlfcn.h>

static void *lookup(const char *name)
{
    return dlsym(RTLD_DEFAULT, name);
}

int main(void)
{
    char why[256];
    int is_initialized;
    /* Without a call, the linker may leave the libraries out. */
    MPI_Initialized(&is_initialized);
    if (!oriel_compat_fits(lookup, why, sizeof why)) {
        printf("no\nWith these headers, Oriel would be %s.\n", why);
        return 1;
    }
    return 0;
}
