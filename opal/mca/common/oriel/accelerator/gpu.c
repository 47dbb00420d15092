#include "opal/mca/common/oriel/accelerator/gpu.h"

#include <pthread.h>

#include "opal/mca/common/oriel/compat/linker.h"

/* Stands in for the linker's count where that is not to be read. */
static const unsigned long long constant_count = 1;

const oriel_gpu_driver_t *_Atomic oriel_gpu;
oriel_gpu_watch_t oriel_gpu_watch = {.loads = &constant_count};

static bool is_ignored;

/* Guards all writes to those three, and the statics of oriel_gpu_notice. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void oriel_gpu_start(const oriel_gpu_driver_t *preferred)
{
    pthread_mutex_lock(&lock);
    if (preferred != NULL) {
        oriel_gpu = preferred;
        oriel_gpu_watch.loads_without_driver = is_ignored ? constant_count : 0;
    }
    pthread_mutex_unlock(&lock);
    oriel_gpu_cache_start(oriel_gpu_notice() && oriel_gpu_is_possible());
}

void oriel_gpu_ignore(void)
{
    pthread_mutex_lock(&lock);
    is_ignored = true;
    oriel_gpu_watch.loads = &constant_count;
    oriel_gpu_watch.loads_without_driver = constant_count;
    pthread_mutex_unlock(&lock);
}

/* If the linker's count cannot be found every operation comes here, which is slow but right. */
bool oriel_gpu_notice(void)
{
    static const unsigned long long *count;
    static unsigned long long loads_seen;
    pthread_mutex_lock(&lock);
    if (oriel_gpu == NULL && loads_seen == 0) {
        count = oriel_linker_find_load_count();
    }
    unsigned long long loads = oriel_linker_load_count();
    if (oriel_gpu == NULL && loads != loads_seen) {
        loads_seen = loads;
        oriel_gpu = oriel_cuda_if_loaded();
    }
    if (oriel_gpu == NULL && count != NULL && !is_ignored) {
        oriel_gpu_watch.loads = count;
        oriel_gpu_watch.loads_without_driver = loads;
    }
    pthread_mutex_unlock(&lock);
    return oriel_gpu != NULL;
}
