/* Starting UCX: which of its settings the BTL overrides, and when it had better stay down. */
#include "opal/mca/btl/ucp/driver/btl_ucp.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/common/oriel/system.h"
#include "opal/util/output.h"
#include "opal/util/proc.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

oriel_ucp_t oriel_ucp;

int oriel_ucp_fail(const char *action, ucs_status_t status)
{
    opal_output(0, "Oriel: btl ucp cannot %s: %s", action, ucs_status_string(status));
    /* Never OPAL_ERR_OUT_OF_RESOURCE, which asks the caller to try again. */
    bool is_lost = status == UCS_ERR_UNREACHABLE || status == UCS_ERR_CONNECTION_RESET
                   || UCS_IS_LINK_ERROR(status) || UCS_IS_ENDPOINT_ERROR(status);
    return is_lost ? OPAL_ERR_UNREACH : OPAL_ERROR;
}

static void trace(const char *text)
{
    opal_output_verbose(10, opal_btl_base_framework.framework_output, "btl ucp: %s", text);
}

/* Of the library that is loaded, which may be newer than the headers. */
static bool ucx_is_before(unsigned minor_of_release_1)
{
    unsigned major = 0, minor = 0, release = 0;
    ucp_get_version(&major, &minor, &release);
    return major == 1 && minor < minor_of_release_1;
}

/* UCX warns of a setting that no transport takes, so each is made only where it applies. */
static ucs_status_t override_settings(ucp_config_t *config, bool is_forced)
{
    const oriel_ucp_transports_t *transports = &oriel_ucp.transports;
    /* Over TCP, each segment of 8 KiB costs a system call and, for a put, an answer. */
    bool widens = is_forced && transports->has_tcp && getenv("UCX_TCP_TX_SEG_SIZE") == NULL
                  && getenv("UCX_TCP_RX_SEG_SIZE") == NULL;
    /* Earlier releases take a transport's settings only without its prefix. */
    size_t prefix = ucx_is_before(17) ? strlen("TCP_") : 0;
    const struct {
        bool applies;
        const char *name, *value;
    } settings[] = {
        /* UCP registers memory with every domain that it has. A GPU's would make the pages known
         * to CUDA, whose copies of a partly known array fail; shared memory's lengthen the key. */
        {true, "TLS", transports->list},
        /* A cache below the rcache keeps evicted pages pinned, and serves pages that are gone.
         * Before 1.16 the InfiniBand layer has one too. */
        {true, "RCACHE_ENABLE", "n"},
        {transports->pinning_mds > 0 && ucx_is_before(16), "REG_METHODS", "direct"},
        {oriel_ucp.copies_local_buffers, "ZCOPY_THRESH", "inf"},
        {true, "PROTO_ENABLE", oriel_ucp.uses_new_protocols ? "y" : "n"},
        /* Any other fence is a flush of all endpoints, which waits for ranks that compute. */
        {!ucx_is_before(14), "FENCE_MODE", "weak"},
        {widens, &"TCP_TX_SEG_SIZE"[prefix], "256k"},
        {widens, &"TCP_RX_SEG_SIZE"[prefix], "256k"},
    };
    ucs_status_t status = UCS_OK;
    for (size_t i = 0; i < sizeof settings / sizeof *settings && status == UCS_OK; i++) {
        if (settings[i].applies) {
            status = ucp_config_modify(config, settings[i].name, settings[i].value);
        }
    }
    return status;
}

/* With NULL, under the user's settings alone. */
static bool create_context(const oriel_ucp_settings_t *settings)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features =
                                     UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64};
    ucp_config_t *config = NULL;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status == UCS_OK) {
        status = settings != NULL ? override_settings(config, settings->is_forced)
                                  : ucp_config_modify(config, "RCACHE_ENABLE", "n");
        if (status == UCS_OK) {
            status = ucp_init(&params, config, &oriel_ucp.context);
        }
        ucp_config_release(config);
    }
    if (status != UCS_OK) {
        oriel_ucp_fail("start UCX", status);
    }
    return status == UCS_OK;
}

/* What UCP prints of the worker, or before there is one of the context. The caller frees it. */
static char *info_text(void)
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (stream == NULL) {
        return NULL;
    }
    if (oriel_ucp.worker != NULL) {
        ucp_worker_print_info(oriel_ucp.worker, stream);
    } else {
        ucp_context_print_info(oriel_ucp.context, stream);
    }
    (void) fclose(stream);
    return text;
}

/* It takes a first context to learn what the user's settings leave. */
static bool find_transports(bool is_forced)
{
    if (!create_context(NULL)) {
        return false;
    }
    char *text = info_text();
    oriel_ucp.transports = oriel_ucp_read_transports(text != NULL ? text : "");
    free(text);
    ucp_cleanup(oriel_ucp.context);
    if (!is_forced && !oriel_ucp.transports.has_rdma) {
        trace("stays down: UCX has no RDMA transport");
        return false;
    }
    if (oriel_ucp.transports.list[0] == '\0') {
        opal_output(0, "Oriel: btl ucp stays down: UCX_TLS leaves it no network transport");
        return false;
    }
    /* 1.13 ignores the registration of a put's or get's buffer and makes its own, which can fail
     * in the middle of an epoch. */
    oriel_ucp.copies_local_buffers = oriel_ucp.transports.pinning_mds > 0 && ucx_is_before(14);
    return true;
}

/* UCX pins its buffers as it needs them, and retries for ever when it cannot. Registrations always
 * leave it the reserve, so none succeeds unless the limit holds that twice. */
static bool fits_pin_limit(size_t reserve_per_iface)
{
    unsigned ifaces = oriel_ucp.transports.pinning_ifaces;
    oriel_ucp.pin_limit = ifaces > 0 ? oriel_pin_limit() : UINT64_MAX;
    oriel_ucp.pin_reserve = (uint64_t) reserve_per_iface * ifaces;
    uint64_t needed = oriel_pinned_bytes() + 2 * oriel_ucp.pin_reserve;
    if (needed > oriel_ucp.pin_limit && opal_process_info.my_local_rank == 0) {
        opal_output(0,
                    "Oriel: btl ucp stays down: UCX needs %" PRIu64 " KiB of locked memory, and "
                    "ulimit -l is %" PRIu64 " KiB. Raise that, or use btl verbs.",
                    needed >> 10, oriel_ucp.pin_limit >> 10);
    }
    return needed <= oriel_ucp.pin_limit;
}

/* With emulated atomics no lock is granted while the target computes. */
static bool atomics_will_do(bool is_forced)
{
    char *text = info_text();
    oriel_ucp.has_device_atomics = text != NULL && oriel_ucp_has_device_atomics(text);
    free(text);
    if (!oriel_ucp.has_device_atomics) {
        trace(is_forced ? "UCX emulates atomics, so a computing target is not served"
                        : "stays down: UCX would emulate atomics on this adapter");
    }
    return oriel_ucp.has_device_atomics || is_forced;
}

bool oriel_ucp_worker_start(const oriel_ucp_settings_t *settings)
{
    oriel_ucp.worker = NULL;
    /* They have no atomics under peer error handling, but 1.22 has no others for put and get. */
    oriel_ucp.uses_new_protocols = !ucx_is_before(22);
    if (!find_transports(settings->is_forced) || !fits_pin_limit(settings->pin_reserve)
        || !create_context(settings)) {
        return false;
    }
    opal_output_verbose(10, opal_btl_base_framework.framework_output,
                        "btl ucp: UCX %s, with the transports %s", ucp_get_version_string(),
                        oriel_ucp.transports.list);
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucs_status_t status = ucp_worker_create(oriel_ucp.context, &params, &oriel_ucp.worker);
    if (status != UCS_OK) {
        oriel_ucp_fail("create a worker", status);
        goto clean_up_context;
    }
    if (!atomics_will_do(settings->is_forced)) {
        goto destroy_worker;
    }
    status = ucp_worker_get_address(oriel_ucp.worker, &oriel_ucp.address, &oriel_ucp.address_size);
    if (status != UCS_OK) {
        oriel_ucp_fail("get its worker's address", status);
        goto destroy_worker;
    }
    return true;

destroy_worker:
    ucp_worker_destroy(oriel_ucp.worker);
clean_up_context:
    ucp_cleanup(oriel_ucp.context);
    return false;
}

void oriel_ucp_worker_stop(void)
{
    ucp_worker_release_address(oriel_ucp.worker, oriel_ucp.address);
    ucp_worker_destroy(oriel_ucp.worker);
    ucp_cleanup(oriel_ucp.context);
}
