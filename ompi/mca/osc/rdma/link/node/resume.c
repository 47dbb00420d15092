#include "ompi/mca/osc/rdma/link/node/resume.h"

#include "ompi/mca/osc/rdma/core/apply.h"
#include "ompi/mca/osc/rdma/core/unattached.h"

static bool finish_record(const oriel_item_t *item, oriel_control_t *control, uint64_t applied)
{
    if (oriel_action_is_suspect(item->action) && !oriel_run_is_usable(item->run, item->action)) {
        return false;
    }
    oriel_applier_t applier = {.control = control};
    while (applied < oriel_run_bytes(&item->run)) {
        uint64_t skipped = applied % item->run.length;
        oriel_run_t rest =
            oriel_run_of(oriel_run_block(&item->run, applied / item->run.length) + skipped,
                         item->run.length - skipped);
        oriel_apply(&applier, item->action, &rest, 0,
                    item->operand + oriel_operand_bytes(item->action, applied),
                    item->result + oriel_result_bytes(item->action, applied));
        applied += rest.length;
    }
    oriel_applier_rest(&applier);
    return true;
}

/* A signal ends its batch and a reference is alone in one, so neither lies within `applied`. */
bool oriel_resume(oriel_reader_t *reader, oriel_control_t *control, uint64_t applied)
{
    oriel_item_t item = {0};
    while (applied > 0 && oriel_reader_next(reader, &item)) {
        if (applied < oriel_run_bytes(&item.run)) {
            return finish_record(&item, control, applied);
        }
        applied -= oriel_run_bytes(&item.run);
    }
    return true;
}
