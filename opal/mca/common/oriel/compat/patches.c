#include "opal_config.h"

#include "opal/mca/common/oriel/compat/patches.h"

#include "opal/constants.h"
#include "opal/mca/btl/base/base.h"
#include "opal/mca/memory/base/base.h"
#include "opal/mca/patcher/base/base.h"
#include "opal/mca/rcache/base/base.h"
#include "opal/memoryhooks/memory.h"
#include "opal/runtime/opal_params.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void (*_Atomic listener)(void);
static void *_Atomic trial_page; /* set to NULL when its release is reported */

static mca_base_component_list_item_t *find_component(mca_base_framework_t *framework,
                                                      const char *name)
{
    mca_base_component_list_item_t *item = NULL;
    OPAL_LIST_FOREACH(item, &framework->framework_components, mca_base_component_list_item_t)
    {
        if (strcmp(item->cli_component->mca_component_name, name) == 0) {
            return item;
        }
    }
    return NULL;
}

void oriel_compat_replace_grdma(oriel_rcache_init_t *init)
{
    mca_base_component_list_item_t *item = find_component(&opal_rcache_base_framework, "grdma");
    if (item != NULL) {
        ((mca_rcache_base_component_t *) item->cli_component)->rcache_init = init;
    }
}

void oriel_compat_start_btl_last(const mca_base_component_t *btl)
{
    mca_base_component_list_item_t *item =
        find_component(&opal_btl_base_framework, btl->mca_component_name);
    if (item != NULL) {
        opal_list_remove_item(&opal_btl_base_framework.framework_components, &item->super);
        opal_list_append(&opal_btl_base_framework.framework_components, &item->super);
    }
}

static bool is_loaded(const char *name)
{
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    return library != NULL && dlclose(library) == 0;
}

static void *sbrk_through_brk(intptr_t increment)
{
    intptr_t before = syscall(SYS_brk, 0);
    intptr_t after = 0;
    if (__builtin_add_overflow(before, increment, &after) || after <= 0
        || (increment != 0 && brk((void *) after) != 0)) {
        errno = ENOMEM;
        return (void *) -1;
    }
    return (void *) before;
}

/* Open MPI 5.0 refuses to patch a function twice. */
static bool is_hooked(void)
{
    mca_patcher_base_patch_t *patch = NULL;
    OPAL_LIST_FOREACH(patch, &opal_patcher->patch_list, mca_patcher_base_patch_t)
    {
        if (patch->patch_value == (uintptr_t) sbrk_through_brk) {
            return true;
        }
    }
    return false;
}

/* The hooks intercept brk, which libc's sbrk calls. UCX, once loaded, replaces sbrk with one that
 * goes straight to the kernel, and a 5.0 that is built with UCX loads it into every process. */
static bool hook_heap_trim(void)
{
    if (!is_loaded("libucm.so.0")) {
        return true;
    }
    uintptr_t original = 0;
    return opal_patcher != NULL
           && (is_hooked()
               || opal_patcher->patch_symbol("sbrk", (uintptr_t) sbrk_through_brk, &original)
                      == OPAL_SUCCESS);
}

static void on_release(void *start, size_t length, void *context, bool from_alloc)
{
    (void) length, (void) context, (void) from_alloc;
    if (start == trial_page) {
        trial_page = NULL;
    }
    if (listener != NULL) {
        listener();
    }
}

static bool hooks_are_on(void)
{
    int needed = OPAL_MEMORY_FREE_SUPPORT | OPAL_MEMORY_MUNMAP_SUPPORT;
    return (opal_mem_hooks_support_level() & needed) == needed;
}

void oriel_compat_avoid_crashing_hooks(void)
{
    if (!oriel_compat_hooks_would_crash() || hooks_are_on()
        || mca_base_framework_register(&opal_memory_base_framework, 0) != OPAL_SUCCESS) {
        return;
    }
    mca_base_component_list_item_t *item = find_component(&opal_memory_base_framework, "patcher");
    if (item != NULL) {
        opal_list_remove_item(&opal_memory_base_framework.framework_components, &item->super);
        OBJ_RELEASE(item);
    }
}

bool oriel_compat_hooks_work(void)
{
    static pthread_mutex_t trial_lock = PTHREAD_MUTEX_INITIALIZER;
    if (!hooks_are_on() || !hook_heap_trim()) {
        return false;
    }
    (void) opal_mem_hooks_register_release(on_release, NULL);
    pthread_mutex_lock(&trial_lock);
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    trial_page = page;
    bool work = page != MAP_FAILED && munmap(page, 1) == 0 && trial_page == NULL;
    pthread_mutex_unlock(&trial_lock);
    return work;
}

static void (*ucx_note_unmapping)(void *start, size_t length);

static void tell_ucx(void *start, size_t length, void *context, bool from_alloc)
{
    (void) context, (void) from_alloc;
    ucx_note_unmapping(start, length);
}

/* By name, since Oriel may be built without UCX. The library is kept open for the hook's sake. */
void oriel_compat_share_hooks_with_ucx(void)
{
    enum { UCM_EVENT_VM_UNMAPPED = 1 << 17 };
    void *library = hooks_are_on() ? dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (library == NULL) {
        return;
    }
    void (*set_external_event)(int events) = NULL;
    *(void **) &ucx_note_unmapping = dlsym(library, "ucm_vm_munmap");
    *(void **) &set_external_event = dlsym(library, "ucm_set_external_event");
    if (ucx_note_unmapping != NULL && set_external_event != NULL
        && opal_mem_hooks_register_release(tell_ucx, NULL) == OPAL_SUCCESS) {
        set_external_event(UCM_EVENT_VM_UNMAPPED);
    }
}

/* UCX and libfabric patch the same functions for their registration caches, and the last patch
 * wins. So the hooks are not turned on after those, and a trial shows whether they still work. */
bool oriel_compat_report_unmapping(void (*report)(void))
{
    if (opal_leave_pinned == 0) {
        return false;
    }
    if (!hooks_are_on() && !is_loaded("libucm.so.0") && !is_loaded("libfabric.so.1")) {
        oriel_compat_avoid_crashing_hooks();
        (void) mca_base_framework_open(&opal_memory_base_framework, 0);
    }
    listener = report;
    return oriel_compat_hooks_work();
}
