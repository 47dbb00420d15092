/* btl ucp: a one-sided BTL over UCX's UCP interface. Here are its parameters and its selection. */
#include "opal_config.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/ucp/selection.h"
#include "opal/mca/btl/ucp/driver.h"
#include "opal/mca/common/oriel/compat/linker.h"
#include "opal/mca/common/oriel/compat/parameter.h"
#include "opal/mca/common/oriel/compat/patches.h"
#include "opal/util/output.h"

#include <dlfcn.h>
#include <stdlib.h>

__attribute__((visibility("default"))) extern mca_btl_base_component_t mca_btl_ucp_component;

static oriel_ucp_settings_t settings;

static void register_number(const char *name, unsigned *storage, unsigned initial, const char *help)
{
    *storage = initial;
    oriel_parameter_register(&mca_btl_ucp_component.btl_version,
                             &(oriel_parameter_t){name, storage, MCA_BASE_VAR_TYPE_UNSIGNED_INT,
                                                  OPAL_INFO_LVL_5, .help = help});
}

static int component_register(void)
{
    register_number("key_size", &settings.key_size, 0,
                    "Bytes for UCX's packed key in each registration handle, at most 248 and the "
                    "same on all ranks. 0 gives 120, or more if UCX needs that");
    register_number("max_keys", &settings.max_keys, 4096,
                    "Unpacked keys of other ranks' memory that each process keeps, at least 1");
    /* By default a transport has 4,096 receive buffers and 1,024 send buffers, of 8 KiB each. */
    settings.pin_reserve = (size_t) 48 << 20;
    oriel_parameter_register(
        &mca_btl_ucp_component.btl_version,
        &(oriel_parameter_t){"pin_reserve", &settings.pin_reserve, MCA_BASE_VAR_TYPE_SIZE_T,
                             OPAL_INFO_LVL_5,
                             .help = "Bytes of ulimit -l that are left to UCX's own buffers, for "
                                     "each verbs transport on each port"});
    oriel_compat_start_btl_last(&mca_btl_ucp_component.btl_version);
    return OPAL_SUCCESS;
}

static const char *other_rdma_btl(void)
{
    const uint32_t one_sided = MCA_BTL_FLAGS_PUT | MCA_BTL_FLAGS_GET | MCA_BTL_FLAGS_ATOMIC_FOPS;
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        const char *name = item->btl_component->btl_version.mca_component_name;
        if ((item->btl_module->btl_flags & one_sided) == one_sided
            && !oriel_ucp_is_local_btl(name)) {
            return name;
        }
    }
    return NULL;
}

/* What can be told without UCX. */
static bool may_be_wanted(void)
{
    int stream = opal_btl_base_framework.framework_output;
    const char *other = other_rdma_btl();
    if (other != NULL) {
        opal_output_verbose(10, stream, "btl ucp: stays down: btl %s does RDMA", other);
        return false;
    }
    if (!oriel_ucp_has_device("/sys/class/infiniband")) {
        opal_output_verbose(10, stream, "btl ucp: stays down: the kernel has no RDMA device");
        return false;
    }
    return true;
}

/* Never unloaded: UCX leaves hooks and signal handlers behind. */
static const oriel_ucp_driver_t *load_driver(void)
{
    void *library = oriel_linker_open_beside(ORIEL_UCP_DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    const oriel_ucp_driver_t *driver =
        library != NULL ? dlsym(library, ORIEL_UCP_DRIVER_SYMBOL) : NULL;
    if (driver == NULL) {
        opal_output(settings.is_forced ? 0 : opal_btl_base_framework.framework_output,
                    "Oriel: btl ucp cannot load UCX: %s", dlerror());
    }
    return driver;
}

static mca_btl_base_module_t **component_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void) progress_threads, (void) mpi_threads;
    *count = 0;
    settings.is_forced = oriel_ucp_is_named(opal_btl_base_framework.framework_selection);
    if (!settings.is_forced && !may_be_wanted()) {
        return NULL;
    }
    if (settings.key_size > ORIEL_UCP_MAX_KEY_SIZE || settings.max_keys == 0) {
        opal_output(0,
                    "Oriel: btl ucp stays down: btl_ucp_key_size must be at most %d, and "
                    "btl_ucp_max_keys at least 1",
                    ORIEL_UCP_MAX_KEY_SIZE);
        return NULL;
    }
    const oriel_ucp_driver_t *driver = load_driver();
    mca_btl_base_module_t **modules = malloc(sizeof(mca_btl_base_module_t *));
    if (driver == NULL || modules == NULL
        || (modules[0] = driver->start(&mca_btl_ucp_component, &settings)) == NULL) {
        free(modules);
        return NULL;
    }
    *count = 1;
    return modules;
}

/* The driver sets btl_progress when there is first a need for it. */
mca_btl_base_component_t mca_btl_ucp_component = {
    .btl_version =
        {
            MCA_BTL_DEFAULT_VERSION("ucp"),
            .mca_register_component_params = component_register,
        },
    .btl_init = component_init,
};
