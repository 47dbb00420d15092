/* btl strict: a one-sided BTL, for tests only, that behaves as an unforgiving RDMA device.
 *
 * The origin does the work of both devices: it checks the handles against the tables in device.h
 * and copies across address spaces. So it reaches the processes that share its kernel and its
 * process ids, whatever node Open MPI believes them to be on. That needs CMA.
 *
 * It ends the job on a wrong key, right or bound, or on a handle whose pages were unmapped, and
 * checks a registration's rights against the protection of its first and last page, if those are
 * resident. Its atomics are not atomic against the processor's. It completes late and refuses work
 * at random. It keeps the order of btl_extensions.h and reorders all else; with
 * btl_strict_ordered=0 it reorders everything. settings.c lists its parameters and counters.
 */
#include "opal_config.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/common/oriel/compat/btl_gpu.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/util/argv.h"
#include "opal/util/proc.h"
#include "test/btl_strict/calls.h"
#include "test/btl_strict/engine.h"
#include "test/btl_strict/fatal.h"
#include "test/btl_strict/queue.h"
#include "test/btl_strict/registry.h"
#include "test/btl_strict/releases.h"

#include <stdlib.h>
#include <string.h>

__attribute__((visibility("default"))) extern mca_btl_base_component_t mca_btl_strict_component;

static strict_endpoint_t *connect_to(opal_proc_t *proc)
{
    if (proc == opal_proc_local_get()) {
        return &strict_self;
    }
    int status;
    strict_address_t *address;
    size_t size;
    OPAL_MODEX_RECV(status, &mca_btl_strict_component.btl_version, &proc->proc_name,
                    (void **) &address, &size);
    if (status != OPAL_SUCCESS) {
        return NULL;
    }
    strict_endpoint_t *endpoint =
        size == sizeof *address ? strict_device_connect(address, proc->proc_name.vpid) : NULL;
    free(address);
    return endpoint;
}

static int add_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                     strict_endpoint_t **endpoints, opal_bitmap_t *reachable)
{
    (void) btl;
    for (size_t i = 0; i < count; i++) {
        endpoints[i] = connect_to(procs[i]);
        if (endpoints[i] && reachable) {
            opal_bitmap_set_bit(reachable, (int) i);
        }
    }
    return OPAL_SUCCESS;
}

/* Operations may still be in flight, so endpoints live until finalize. */
static int del_procs(mca_btl_base_module_t *btl, size_t count, opal_proc_t **procs,
                     strict_endpoint_t **endpoints)
{
    (void) btl;
    (void) count;
    (void) procs;
    (void) endpoints;
    return OPAL_SUCCESS;
}

static int finalize(mca_btl_base_module_t *btl)
{
    (void) btl;
    strict_engine_stop();
    strict_queue_stop();
    strict_registry_stop();
    strict_releases_stop();
    strict_device_disconnect_all();
    return OPAL_SUCCESS;
}

/* With no send, pml ob1 leaves it alone; with no bandwidth, the other BTLs keep their weights. */
static oriel_btl_module_t module = {.super = {
                                        .btl_component = &mca_btl_strict_component,
                                        .btl_exclusivity = MCA_BTL_EXCLUSIVITY_LOW,
                                        .btl_registration_handle_size = sizeof(strict_handle_t),
                                        .btl_add_procs = add_procs,
                                        .btl_del_procs = del_procs,
                                        .btl_finalize = finalize,
                                        .btl_register_mem = strict_register,
                                        .btl_deregister_mem = strict_deregister,
                                    }};

static bool is_asked_for(void)
{
    const char *selection = opal_btl_base_framework.framework_selection;
    if (!selection || selection[0] == '^') {
        return false;
    }
    bool found = false;
    char **names = opal_argv_split(selection, ',');
    for (char **name = names; name && *name; name++) {
        found |= strcmp(*name, "strict") == 0;
    }
    opal_argv_free(names);
    return found;
}

static int component_register(void)
{
    if (!is_asked_for()) {
        return OPAL_ERR_NOT_AVAILABLE;
    }
    strict_settings_register(&module);
    return OPAL_SUCCESS;
}

static mca_btl_base_module_t **component_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void) progress_threads;
    (void) mpi_threads;
    strict_address_t address = strict_device_create(OPAL_PROC_MY_NAME.vpid);
    int status;
    OPAL_MODEX_SEND(status, ORIEL_MODEX_GLOBAL, &mca_btl_strict_component.btl_version, &address,
                    sizeof address);
    mca_btl_base_module_t **modules = malloc(sizeof(mca_btl_base_module_t *));
    if (status != OPAL_SUCCESS || !modules) {
        strict_fatal("cannot publish the device");
    }
    strict_calls_install(&module);
    if (strict_settings.gpu) {
        module.super.btl_flags |=
            strict_settings.gpu_buffers ? ORIEL_BTL_TAKES_GPU : ORIEL_BTL_EXPOSES_GPU;
    }
    strict_releases_start(&strict_self.device->pages);
    strict_registry_start();
    strict_queue_start(&module.super);
    strict_engine_start();
    modules[0] = &module.super;
    *count = 1;
    return modules;
}

mca_btl_base_component_t mca_btl_strict_component = {
    .btl_version =
        {
            MCA_BTL_DEFAULT_VERSION("strict"),
            .mca_register_component_params = component_register,
        },
    .btl_init = component_init,
    .btl_progress = strict_queue_progress,
};
