#include "pvar.h"

struct pvar pvar_open(const char *name)
{
    struct pvar pvar;
    int index;
    int count;
    if (MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) != MPI_SUCCESS) {
        fail("there is no counter named %s", name);
    }
    EXPECT(MPI_T_pvar_session_create(&pvar.session), MPI_SUCCESS);
    EXPECT(MPI_T_pvar_handle_alloc(pvar.session, index, NULL, &pvar.handle, &count), MPI_SUCCESS);
    MPI_T_pvar_start(pvar.session, MPI_T_PVAR_ALL_HANDLES);
    return pvar;
}

long pvar_read(const struct pvar *pvar)
{
    unsigned long value;
    EXPECT(MPI_T_pvar_read(pvar->session, pvar->handle, &value), MPI_SUCCESS);
    return (long) value;
}

void pvar_close(struct pvar *pvar)
{
    MPI_T_pvar_handle_free(pvar->session, &pvar->handle);
    MPI_T_pvar_session_free(&pvar->session);
}
