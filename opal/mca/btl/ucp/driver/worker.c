#include "opal/mca/btl/ucp/driver/worker.h"

#include "opal/mca/btl/base/base.h"
#include "opal/mca/btl/ucp/choice.h"
#include "opal/util/output.h"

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

static ucs_status_t widen_segments(ucp_config_t *config)
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    ucp_get_version(&major, &minor, &release);
    /* Earlier releases take a transport's settings only without its prefix. */
    size_t skipped = major == 1 && minor < 17 ? strlen("TCP_") : 0;
    ucs_status_t status = ucp_config_modify(config, &"TCP_TX_SEG_SIZE"[skipped], "256k");
    return status == UCS_OK ? ucp_config_modify(config, &"TCP_RX_SEG_SIZE"[skipped], "256k")
                            : status;
}

static ucs_status_t create_context(bool widens_segments)
{
    ucp_config_t *config = NULL;
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }
    /* With a second cache below the host's, an eviction would unpin nothing. */
    status = ucp_config_modify(config, "RCACHE_ENABLE", "n");
    if (status == UCS_OK) {
        /* With its newer protocols, 1.18 fails an assertion while a TCP connection comes up. */
        status = ucp_config_modify(config, "PROTO_ENABLE", "n");
    }
    if (status == UCS_OK && widens_segments) {
        status = widen_segments(config);
    }
    if (status == UCS_OK) {
        ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                               .features = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64};
        status = ucp_init(&params, config, &oriel_ucp.context);
    }
    ucp_config_release(config);
    return status;
}

/* UCP has no query for the transports that its settings have left it. */
static bool context_info_passes(bool (*test)(const char *context_info))
{
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (stream == NULL) {
        return false;
    }
    ucp_context_print_info(oriel_ucp.context, stream);
    bool passes = fclose(stream) == 0 && test(text);
    free(text);
    return passes;
}

/* Over TCP, each segment of 8 KiB costs a system call and, for a put, an answer. UCX warns of a
 * setting that no transport takes, so it takes a first context to find out. */
static bool should_widen_segments(void)
{
    return getenv("UCX_TCP_TX_SEG_SIZE") == NULL && getenv("UCX_TCP_RX_SEG_SIZE") == NULL
           && context_info_passes(oriel_ucp_lists_tcp);
}

bool oriel_ucp_worker_start(bool is_forced)
{
    ucs_status_t status = create_context(false);
    if (status == UCS_OK && is_forced && should_widen_segments()) {
        ucp_cleanup(oriel_ucp.context);
        status = create_context(true);
    }
    if (status != UCS_OK) {
        oriel_ucp_fail("start UCX", status);
        return false;
    }
    if (!is_forced && !context_info_passes(oriel_ucp_lists_rdma)) {
        opal_output_verbose(10, opal_btl_base_framework.framework_output,
                            "btl ucp: stays down: UCX has no RDMA transport");
        goto clean_up_context;
    }
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    status = ucp_worker_create(oriel_ucp.context, &params, &oriel_ucp.worker);
    if (status != UCS_OK) {
        oriel_ucp_fail("create a worker", status);
        goto clean_up_context;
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
