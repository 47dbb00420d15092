// Open MPI may run out of memory just after Oriel has made a window, and then releases the window
// without freeing it. Other windows stay whole.
// run: ranks=1,2 routes=direct
#include "support/window.h"

#include <dlfcn.h>

static bool refuses_attributes;

/* The host's own function, which it calls for a new window's predefined attributes. */
int ompi_attr_set_c(int type, void *object, void *table, int key, void *value, bool predefined);

int ompi_attr_set_c(int type, void *object, void *table, int key, void *value, bool predefined)
{
    int (*real)(int, void *, void *, int, void *, bool);
    *(void **) &real = dlsym(RTLD_NEXT, "ompi_attr_set_c");
    return refuses_attributes ? MPI_ERR_NO_MEM : real(type, object, table, key, value, predefined);
}

int main(int argc, char **argv)
{
    MPI_Win abandoned;
    MPI_Info info;
    char value[MPI_MAX_INFO_VAL + 1] = "";
    int found = 0;
    start(argc, argv, MPI_THREAD_SINGLE);
    struct window window = window_open(DYNAMIC, 8);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    refuses_attributes = true;
    EXPECT(PMPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &abandoned) != MPI_SUCCESS, true);
    refuses_attributes = false;
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);

    MPI_Info_create(&info);
    MPI_Info_set(info, "same_size", " YES");
    MPI_Win_set_info(window.win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(window.win, &info);
    MPI_Info_get(info, "same_size", MPI_MAX_INFO_VAL, value, &found);
    MPI_Info_free(&info);
    EXPECT(strcmp(value, "true"), 0);
    window_close(&window);
    return finish();
}
