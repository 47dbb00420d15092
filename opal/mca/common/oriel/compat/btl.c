/* When btl uct and btl ofi are unsafe. They open their libraries themselves, so Oriel cannot change
 * the settings as it does for btl ucp; a variable in the environment would reach the PML too. */
#include "opal/mca/common/oriel/compat/btl.h"

#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/runtime/opal_params.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>

static bool exists(const char *pattern)
{
    glob_t paths;
    bool found = glob(pattern, 0, NULL, &paths) == 0;
    globfree(&paths);
    return found;
}

static bool variable_is(const char *name, const char *value)
{
    const char *actual = getenv(name);
    return actual != NULL && strcasecmp(actual, value) == 0;
}

/* UCT cannot be asked for its version. This function went with those caches, in 1.16. */
static bool uct_caches_registrations(void)
{
    void *library = dlopen("libuct.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (library == NULL) {
        return false;
    }
    bool has_caches = dlsym(library, "uct_md_set_rcache_params") != NULL;
    dlclose(library);
    return has_caches && !variable_is("UCX_IB_REG_METHODS", "direct");
}

/* Either setting says that the program releases memory in ways that the hooks miss. */
static bool hooks_are_distrusted(void)
{
    int index = 0;
    const int *monitor = NULL; /* 0 is hooks */
    return opal_leave_pinned == 0
           || (mca_base_var_find_by_name("rcache_oriel_monitor", &index) == OPAL_SUCCESS
               && mca_base_var_get_value(index, &monitor, NULL, NULL) == OPAL_SUCCESS
               && monitor != NULL && *monitor != 0);
}

const char *oriel_btl_hazard(const mca_btl_base_module_t *btl)
{
    bool is_uct = oriel_btl_is(btl, "uct"), is_ofi = oriel_btl_is(btl, "ofi");
    if (!is_uct && !is_ofi) {
        return NULL;
    }
    bool has_verbs = exists("/sys/class/infiniband/*");
    /* Both libraries pin buffers as they go, and report a failure as "try again". */
    if (has_verbs && oriel_pin_limit() != UINT64_MAX) {
        return "it hangs once ulimit -l is used up; make that unlimited";
    }
    if (is_uct && has_verbs && uct_caches_registrations()) {
        return "UCX before 1.16 keeps registrations of memory that is gone; set "
               "UCX_IB_REG_METHODS=direct";
    }
    /* btl ofi makes Open MPI's hooks the only monitor of the providers' own cache. */
    if (is_ofi && (has_verbs || exists("/sys/class/cxi/*")) && hooks_are_distrusted()
        && !variable_is("FI_MR_CACHE_MAX_COUNT", "0")) {
        return "libfabric's registration cache heeds neither rcache_oriel_monitor nor "
               "mpi_leave_pinned=0; set FI_MR_CACHE_MAX_COUNT=0";
    }
    return NULL;
}
