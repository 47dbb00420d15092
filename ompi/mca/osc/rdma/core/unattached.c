#include "ompi/mca/osc/rdma/core/unattached.h"

#include "ompi/mca/osc/rdma/core/cursor.h"
#include "opal/mca/common/oriel/system.h"

typedef struct {
    bool writes;
    uint64_t start, end; /* the pages found usable last */
} probe_t;

static bool is_usable(probe_t *probe, uint64_t address, uint64_t length)
{
    if (address + length <= address) {
        return false;
    }
    if (address >= probe->start && address + length <= probe->end) {
        return true;
    }
    uint64_t page = oriel_page_size();
    probe->start = address / page * page;
    probe->end = (address + length + page - 1) / page * page;
    return oriel_pages_allow(oriel_pointer(probe->start), address + length - probe->start,
                             probe->writes);
}

static bool blocks_are_usable(probe_t *probe, const oriel_run_t *run)
{
    for (uint64_t block = 0; block < run->count; block++) {
        if (!is_usable(probe, oriel_run_block(run, block), run->length)) {
            return false;
        }
    }
    return true;
}

bool oriel_run_is_usable(oriel_run_t run, oriel_action_t action)
{
    probe_t probe = {.writes = action.operation != ORIEL_NO_OP};
    if (action.element == ORIEL_SHORT_INT) {
        run.length = ORIEL_GAP_TAIL_OFFSET + ORIEL_GAP_TAIL;
    }
    return blocks_are_usable(&probe, &run);
}

bool oriel_buffer_is_usable(const oriel_buffer_t *buffer, oriel_action_t action)
{
    probe_t probe = {.writes = action.operation != ORIEL_NO_OP};
    oriel_cursor_t cursor;
    oriel_cursor_start(&cursor, buffer);
    for (uint64_t left = buffer->bytes; left > 0;) {
        oriel_run_t run = oriel_cursor_next(&cursor, left);
        if (!blocks_are_usable(&probe, &run)) {
            return false;
        }
        left -= oriel_run_bytes(&run);
    }
    return true;
}
