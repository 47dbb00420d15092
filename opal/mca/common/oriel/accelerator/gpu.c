#include "opal/mca/common/oriel/accelerator/gpu.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "opal/mca/common/oriel/accelerator/cuda.h"

static void *const always = (void *) &always;

const oriel_gpu_driver_t *_Atomic oriel_gpu;
void *const volatile *oriel_gpu_watch = &always;

static int read_load_count(struct dl_phdr_info *library, size_t size, void *count)
{
    (void) size;
    *(unsigned long long *) count = library->dlpi_adds;
    return 1;
}

static void look_for_cuda(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static unsigned long long loads_seen;
    unsigned long long loads = 0;
    pthread_mutex_lock(&lock);
    dl_iterate_phdr(read_load_count, &loads);
    if (loads != loads_seen && oriel_gpu == NULL) {
        loads_seen = loads;
        oriel_gpu = oriel_cuda_if_loaded();
    }
    pthread_mutex_unlock(&lock);
}

void oriel_gpu_start(const oriel_gpu_driver_t *preferred)
{
    if (preferred != NULL) {
        oriel_gpu = preferred;
    }
    look_for_cuda();
}

void oriel_gpu_ignore(void)
{
    static void *const never = NULL;
    oriel_gpu_watch = &never;
}

/* Its entry in the loader's list, or NULL if it cannot be loaded. */
static struct link_map *reload_marker(void)
{
    static void *marker;
    char path[PATH_MAX];
    Dl_info self;
    struct link_map *entry = NULL;
    const char *slash = dladdr(&always, &self) != 0 ? strrchr(self.dli_fname, '/') : NULL;
    if (slash == NULL
        || snprintf(path, sizeof path, "%.*s/liboriel_marker.so", (int) (slash - self.dli_fname),
                    self.dli_fname)
               >= (int) sizeof path) {
        return NULL;
    }
    if (marker != NULL) {
        dlclose(marker);
    }
    marker = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    return marker != NULL && dlinfo(marker, RTLD_DI_LINKMAP, &entry) == 0 ? entry : NULL;
}

/* Without a marker every operation comes here, which is slow but right. */
bool oriel_gpu_notice(void)
{
    static bool lacks_marker;
    oriel_gpu_watch = &always;
    if (oriel_gpu == NULL) {
        struct link_map *marker = lacks_marker ? NULL : reload_marker();
        lacks_marker = marker == NULL;
        look_for_cuda();
        if (oriel_gpu == NULL && marker != NULL) {
            oriel_gpu_watch = (void *const *) &marker->l_next;
        }
    }
    return oriel_gpu != NULL;
}
