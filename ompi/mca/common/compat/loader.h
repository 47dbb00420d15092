/* The loader decides whether Oriel's components may run under the Open MPI that found them.
 *
 * Open MPI opens every mca_*.so on its path, whatever it was built for. So those files hold only
 * entry.c, and the components are in libraries that Open MPI does not open by itself. Neither the
 * entries nor the loader link to Open MPI, and so they load cleanly into any release.
 */
#ifndef ORIEL_LOADER_H
#define ORIEL_LOADER_H

#include <stdbool.h>

/** Whether this is the Open MPI that Oriel was built for. If not, the first call warns, and takes
 *  Oriel's osc out of the selection. */
bool oriel_loader_accepts_host(void);

/** Open the library of this name beside the loader. Returns its handle, or warns and gives NULL. */
void *oriel_loader_open(const char *name);

/** Open the component that Oriel's file of this name hides from the host; NULL if there is none. */
void *oriel_loader_open_shadowed(const char *name);

#endif /* ORIEL_LOADER_H */
