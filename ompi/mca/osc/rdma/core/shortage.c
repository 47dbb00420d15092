#include "ompi/mca/osc/rdma/core/shortage.h"

#include <sched.h>
#include <stdlib.h>

#include "ompi/mca/osc/rdma/core/clock.h"
#include "ompi/mca/osc/rdma/core/error.h"

enum { PATIENCE_NS = 2000 * 1000 * 1000 };

void oriel_shortage_endure(uint64_t *since, const char *cause)
{
    uint64_t now = oriel_clock_ns();
    if (*since == 0) {
        *since = now;
    } else if (now - *since > PATIENCE_NS) {
        oriel_abort(cause);
    }
}

void *oriel_shortage_malloc(size_t bytes)
{
    void *memory = NULL;
    for (uint64_t since = 0; (memory = malloc(bytes)) == NULL; sched_yield()) {
        oriel_shortage_endure(&since, "there is no memory to keep a message");
    }
    return memory;
}
