#include "opal_config.h"

#include "opal/mca/common/oriel/host/version.h"
#include "opal/runtime/opal.h"

#include <stdio.h>
#include <string.h>

/* Both strings are the release number, unless a site configured its own. This uses nothing else of
 * the host, whose other interfaces may have changed. */
bool oriel_host_matches(const char *component)
{
    if (strcmp(opal_version_string, OPAL_IDENT_STRING) == 0) {
        return true;
    }
    fprintf(stderr,
            "Oriel: not loading %s: it was built for Open MPI %s, but this is Open MPI %s. "
            "Rebuild Oriel with configure --with-ompi=PREFIX, naming this installation.\n",
            component, OPAL_IDENT_STRING, opal_version_string);
    return false;
}
