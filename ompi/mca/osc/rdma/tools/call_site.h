/* Call sites: the place in the program, or in a library of its, from which MPI was called. */
#ifndef ORIEL_OSC_TOOLS_CALL_SITE_H
#define ORIEL_OSC_TOOLS_CALL_SITE_H

#include <stddef.h>

/** The return address of the first frame outside Open MPI and Oriel, or NULL. It unwinds the stack,
 *  which takes microseconds; the first call loads the unwinder, and so allocates. */
const void *oriel_call_site(void);

/** As "libsolver.so+0x1a2b (exchange)", the same in every process, in printable ASCII. addr2line
 *  takes the offset. Only an exported function is named. This takes the dynamic linker's lock. */
void oriel_call_site_describe(const void *site, char *text, size_t bytes);

#endif /* ORIEL_OSC_TOOLS_CALL_SITE_H */
