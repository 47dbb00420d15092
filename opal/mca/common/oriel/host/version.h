/* The Open MPI that is running, against the one that Oriel was built for. */
#ifndef ORIEL_HOST_VERSION_H
#define ORIEL_HOST_VERSION_H

#include <stdbool.h>

/** Whether they are the same release; if not, says so on stderr, naming `component` and both.
 *  The host loads a component of any release, so each asks this before it touches anything else. */
bool oriel_host_matches(const char *component);

#endif /* ORIEL_HOST_VERSION_H */
