#include "opal_config.h"

#include "opal/mca/common/oriel/compat/heap_trim.h"

#include "opal/constants.h"
#include "opal/mca/patcher/base/base.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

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

bool oriel_compat_hook_heap_trim(void)
{
    void *ucx = dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (ucx == NULL) {
        return true;
    }
    dlclose(ucx);
    uintptr_t original = 0;
    return opal_patcher != NULL
           && (is_hooked()
               || opal_patcher->patch_symbol("sbrk", (uintptr_t) sbrk_through_brk, &original)
                      == OPAL_SUCCESS);
}
