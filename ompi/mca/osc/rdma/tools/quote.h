/* A window's name as a JSON string, which is also safe to show on a terminal. */
#ifndef ORIEL_OSC_TOOLS_QUOTE_H
#define ORIEL_OSC_TOOLS_QUOTE_H

#include "mpi.h"

typedef struct {
    char text[MPI_MAX_OBJECT_NAME * (sizeof "\\u0000" - 1) + sizeof "\"\""];
} oriel_quoted_t;

/** `name` has at most MPI_MAX_OBJECT_NAME bytes. One that is not UTF-8 becomes U+FFFD. */
oriel_quoted_t oriel_quote(const char *name);

#endif /* ORIEL_OSC_TOOLS_QUOTE_H */
