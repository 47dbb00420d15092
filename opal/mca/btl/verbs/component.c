/* The component: parameters, counters, selection and messages. */
#include "opal/mca/btl/verbs/verbs.h"

#include "opal/mca/base/mca_base_pvar.h"
#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/verbs/port.h"
#include "opal/mca/btl/verbs/registration.h"
#include "opal/mca/common/oriel/compat/series.h"
#include "opal/mca/common/oriel/compat/parameter.h"
#include "opal/util/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TEXT_BYTES = 512 };

__attribute__((visibility("default"))) extern mca_btl_base_component_t mca_btl_verbs_component;

oriel_verbs_settings_t oriel_verbs_settings;
oriel_verbs_counters_t oriel_verbs_counters;

void oriel_verbs_trace(const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    opal_output_verbose(10, opal_btl_base_framework.framework_output, "btl verbs: %s", text);
}

/* Written here and now: opal_show_help goes by way of mpirun, and the abort can overtake it. */
void oriel_verbs_fatal(const oriel_verbs_address_t *peer, const char *format, ...)
{
    char cause[TEXT_BYTES], whom[TEXT_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    (void) vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (peer != NULL) {
        (void) snprintf(whom, sizeof whom, ", with rank %u on %s", peer->rank, peer->host);
    }
    const oriel_verbs_port_t *port = &oriel_verbs_port;
    (void) fprintf(stderr,
                   "Oriel (btl verbs): rank %u on %s, port %s:%u%s: %s. The job cannot go on.\n",
                   port->address.rank, port->address.host, port->device, port->number, whom, cause);
    oriel_compat_abort_job("btl verbs failed");
    _exit(EXIT_FAILURE);
}

static void register_parameter(oriel_parameter_t parameter)
{
    parameter.level = OPAL_INFO_LVL_4;
    oriel_parameter_register(&mca_btl_verbs_component.btl_version, &parameter);
}

static void register_number(const char *name, unsigned *storage, unsigned initial, unsigned most,
                            const char *help)
{
    *storage = initial;
    register_parameter((oriel_parameter_t){name, storage, MCA_BASE_VAR_TYPE_UNSIGNED_INT,
                                           .help = help, .most = most});
}

static void register_counter(const char *name, atomic_ulong *storage, const char *help)
{
    mca_base_component_pvar_register(
        &mca_btl_verbs_component.btl_version, name, help, OPAL_INFO_LVL_5,
        MCA_BASE_PVAR_CLASS_COUNTER, MCA_BASE_VAR_TYPE_UNSIGNED_LONG, NULL,
        MCA_BASE_VAR_BIND_NO_OBJECT, MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS,
        NULL, NULL, NULL, (void *) storage);
}

static int component_register(void)
{
    oriel_verbs_settings_t *settings = &oriel_verbs_settings;
    settings->device = NULL;
    register_parameter((oriel_parameter_t){
        "device", &settings->device, MCA_BASE_VAR_TYPE_STRING,
        .help = "The devices to choose from, such as mlx5_0,mlx5_2:1; by default all"});
    register_number("port", &settings->port, 0, UINT8_MAX, "The port of the device; 0: any");
    settings->gid_index = -1;
    register_parameter((oriel_parameter_t){
        "gid_index", &settings->gid_index, MCA_BASE_VAR_TYPE_INT,
        .help = "The port's GID; -1: the first on InfiniBand, and on RoCE one of version 2, for "
                "IPv4 if there is one"});
    register_number("pkey_index", &settings->pkey_index, 0, UINT16_MAX,
                    "The InfiniBand partition, by its index in the port's table");
    register_number("service_level", &settings->service_level, 0, 15, "The service level");
    register_number("traffic_class", &settings->traffic_class, 0, UINT8_MAX,
                    "The traffic class; on RoCE, four times the DSCP");
    register_number("queue_depth", &settings->queue_depth, 128, 4096,
                    "Operations in flight on one connection");
    register_number(
        "max_inline", &settings->max_inline, 96, 1024,
        "Bytes of a put that travel in the request itself, if the device takes so many");
    register_number("timeout", &settings->timeout, 18, 31,
                    "The device resends a packet after 4.096 us times 2 to this power, 7 times; 0: "
                    "never");
    register_number("connect_timeout", &settings->connect_timeout, 60, 1000000,
                    "Seconds after which a connection that cannot be made ends the job; 0: never");

    oriel_verbs_counters_t *counters = &oriel_verbs_counters;
    register_counter("operations", &counters->operations, "Requests that the device completed");
    register_counter("completions", &counters->completions, "Those of them that it signaled");
    register_counter("connections", &counters->connections, "Connections made, by either side");
    return OPAL_SUCCESS;
}

static mca_btl_base_module_t **component_init(int *count, bool progress_threads, bool mpi_threads)
{
    (void) progress_threads, (void) mpi_threads;
    *count = 0;
    if (!oriel_verbs_has_rcache()) {
        oriel_verbs_trace("stays down: rcache oriel is not selected");
        return NULL;
    }
    if (!oriel_verbs_choose_port()) {
        return NULL;
    }
    /* Before Linux 5.12 a fork can move the parent off its pinned pages. This works only ahead of
     * the process's first registration, by any library. */
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0) {
        oriel_verbs_trace("memory was registered before MPI_Init: fork needs RDMAV_FORK_SAFE=1");
    }
    mca_btl_base_module_t **modules = malloc(sizeof(mca_btl_base_module_t *));
    if (modules == NULL) {
        return NULL;
    }
    int status = OPAL_SUCCESS;
    OPAL_MODEX_SEND(status, ORIEL_MODEX_GLOBAL, &mca_btl_verbs_component.btl_version,
                    &oriel_verbs_port.address, sizeof oriel_verbs_port.address);
    if (status != OPAL_SUCCESS) {
        opal_output(0, "Oriel: btl verbs cannot publish its address (error %d)", status);
        free(modules);
        return NULL;
    }
    modules[(*count)++] = oriel_verbs_module_init(&mca_btl_verbs_component);
    return modules;
}

/* The module sets btl_progress when it opens the device. */
mca_btl_base_component_t mca_btl_verbs_component = {
    .btl_version =
        {
            MCA_BTL_DEFAULT_VERSION("verbs"),
            .mca_register_component_params = component_register,
        },
    .btl_init = component_init,
};
