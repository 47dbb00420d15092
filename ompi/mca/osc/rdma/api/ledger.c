#include "ompi/mca/osc/rdma/api/ledger.h"

#include <pthread.h>

#include "ompi/mca/osc/rdma/core/settings.h"

/* For `windows` and `struck`: a tool's thread may read them where the process lock is skipped. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static oriel_list_t windows;
static oriel_tally_t struck;
static oriel_module_visitor_t *watcher;

static oriel_module_t *module_at(oriel_list_item_t *item)
{
    return ORIEL_LIST_OWNER(item, oriel_module_t, in_ledger);
}

void oriel_ledger_enter(oriel_module_t *module)
{
    pthread_mutex_lock(&lock);
    oriel_list_prepend(&windows, &module->in_ledger);
    pthread_mutex_unlock(&lock);
}

void oriel_ledger_strike(oriel_module_t *module)
{
    if (watcher != NULL) {
        watcher(module);
    }
    pthread_mutex_lock(&lock);
    oriel_list_remove(&windows, &module->in_ledger);
    oriel_tally_add(&struck, &module->window.tally);
    pthread_mutex_unlock(&lock);
    oriel_counters.regions.now -= module->window.tally.regions.now;
}

void oriel_ledger_watch(oriel_module_visitor_t *witness)
{
    watcher = witness;
}

void oriel_ledger_visit(oriel_module_visitor_t *visitor)
{
    for (oriel_list_item_t *item = windows.first; item != NULL; item = item->next) {
        visitor(module_at(item));
    }
}

oriel_tally_t oriel_ledger_tally(const ompi_win_t *win)
{
    oriel_tally_t tally = {0};
    pthread_mutex_lock(&lock);
    for (oriel_list_item_t *item = windows.first; item != NULL; item = item->next) {
        if (module_at(item)->window.win == win) {
            tally = module_at(item)->window.tally;
            break;
        }
    }
    pthread_mutex_unlock(&lock);
    return tally;
}

oriel_tally_t oriel_ledger_total(void)
{
    pthread_mutex_lock(&lock);
    oriel_tally_t total = struck;
    for (oriel_list_item_t *item = windows.first; item != NULL; item = item->next) {
        oriel_tally_add(&total, &module_at(item)->window.tally);
    }
    pthread_mutex_unlock(&lock);
    total.regions = oriel_counters.regions;
    return total;
}
