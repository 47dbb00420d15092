#include "opal/mca/btl/verbs/port.h"

#include "opal/mca/btl/verbs/choice.h"
#include "opal/mca/hwloc/base/base.h"
#include "opal/util/proc.h"

#include <errno.h>
#include <hwloc/openfabrics-verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum {
    MAX_PORTS = 64,
    /* The responder sets memory aside for each, and no device gains from more. */
    MAX_FETCHES = 16,
};

typedef struct {
    oriel_verbs_port_t ports[MAX_PORTS];
    struct ibv_device *devices[MAX_PORTS];
    size_t count;
    char refusal[256]; /* why the last port that the parameters allow cannot serve */
} survey_t;

oriel_verbs_port_t oriel_verbs_port;

static bool is_infiniband(const oriel_verbs_address_t *address)
{
    return address->link_layer != IBV_LINK_LAYER_ETHERNET;
}

static int reach_of(const union ibv_gid *gid, uint32_t type)
{
    return oriel_verbs_gid_reach(gid->raw, type == IBV_GID_TYPE_ROCE_V2);
}

static bool choose_gid(struct ibv_context *context, oriel_verbs_port_t *port)
{
    int wanted = oriel_verbs_settings.gid_index, best = -1;
    if (wanted < 0 && is_infiniband(&port->address)) {
        wanted = 0;
    }
    size_t room = (size_t) port->state.gid_tbl_len * port->limits.phys_port_cnt;
    struct ibv_gid_entry *table = calloc(room, sizeof *table);
    ssize_t count = table != NULL ? ibv_query_gid_table(context, table, room, 0) : 0;
    for (ssize_t i = 0; i < count; i++) {
        const struct ibv_gid_entry *entry = &table[i];
        if (entry->port_num == port->number && entry->gid_index <= UINT8_MAX
            && (wanted < 0 || entry->gid_index == (uint32_t) wanted)
            && reach_of(&entry->gid, entry->gid_type) > best) {
            best = reach_of(&entry->gid, entry->gid_type);
            port->gid_index = (uint8_t) entry->gid_index;
            port->address.gid = entry->gid;
            port->address.gid_type = (uint8_t) entry->gid_type;
        }
    }
    free(table);
    return best >= 0;
}

/* Completes *port, or returns why it cannot serve. */
static const char *examine(struct ibv_context *context, oriel_verbs_port_t *port)
{
    if (context->device->transport_type != IBV_TRANSPORT_IB) {
        return "is neither InfiniBand nor RoCE";
    }
    /* mlx5 reports atomics only where their results are in the processor's byte order. */
    if (port->limits.atomic_cap == IBV_ATOMIC_NONE || port->limits.max_qp_rd_atom < 1
        || port->limits.max_qp_init_rd_atom < 1) {
        return "has no atomics";
    }
    if (ibv_query_port(context, port->number, &port->state) != 0
        || port->state.state != IBV_PORT_ACTIVE) {
        return "is not active";
    }
    if (oriel_verbs_settings.pkey_index >= port->state.pkey_tbl_len) {
        return "has no partition of that btl_verbs_pkey_index";
    }
    port->address = (oriel_verbs_address_t){
        .lid = port->state.lid,
        .link_layer = port->state.link_layer,
        .mtu = (uint8_t) port->state.active_mtu,
        .max_fetches = (uint8_t) oriel_verbs_min(port->limits.max_qp_rd_atom, MAX_FETCHES)};
    if (!choose_gid(context, port)) {
        return oriel_verbs_settings.gid_index < 0 ? "has no GID"
                                                  : "has no GID of that btl_verbs_gid_index";
    }
    return NULL;
}

static void survey_device(struct ibv_device *device, survey_t *survey)
{
    const oriel_verbs_settings_t *settings = &oriel_verbs_settings;
    oriel_verbs_port_t port = {0};
    (void) snprintf(port.device, sizeof port.device, "%s", ibv_get_device_name(device));
    struct ibv_context *context = ibv_open_device(device);
    if (context == NULL) {
        (void) snprintf(survey->refusal, sizeof survey->refusal, "%s cannot be opened: %s",
                        port.device, strerror(errno));
        oriel_verbs_trace("%s", survey->refusal);
        return;
    }
    unsigned ports = ibv_query_device(context, &port.limits) == 0 ? port.limits.phys_port_cnt : 0;
    for (unsigned number = 1; number <= ports && survey->count < MAX_PORTS; number++) {
        if (!oriel_verbs_list_has(settings->device, port.device, number)
            || (settings->port != 0 && settings->port != number)) {
            continue;
        }
        port.number = (uint8_t) number;
        const char *defect = examine(context, &port);
        if (defect == NULL) {
            survey->devices[survey->count] = device;
            survey->ports[survey->count++] = port;
        } else {
            (void) snprintf(survey->refusal, sizeof survey->refusal, "%s:%u %s", port.device,
                            number, defect);
            oriel_verbs_trace("%s", survey->refusal);
        }
    }
    ibv_close_device(context);
}

/* In tenths of a Gb/s. Width and speed are each one bit. */
static unsigned rate_of(const struct ibv_port_attr *state)
{
    static const unsigned lanes[8] = {1, 4, 8, 12, 2, 1, 1, 1};
    static const unsigned speeds[8] = {25, 50, 100, 103, 140, 250, 500, 1000};
    if (state->active_width == 0 || state->active_speed == 0) {
        return 0;
    }
    return lanes[__builtin_ctz(state->active_width)] * speeds[__builtin_ctz(state->active_speed)];
}

/* The processors of the smallest part of the machine that has both the device and this process. */
static unsigned distance_to(struct ibv_device *device)
{
    hwloc_cpuset_t own = hwloc_bitmap_alloc(), both = hwloc_bitmap_alloc();
    hwloc_obj_t part = NULL;
    if (own != NULL && both != NULL && opal_hwloc_base_get_topology() == OPAL_SUCCESS
        && hwloc_get_cpubind(opal_hwloc_topology, own, HWLOC_CPUBIND_PROCESS) == 0
        && hwloc_ibv_get_device_cpuset(opal_hwloc_topology, device, both) == 0) {
        /* The topology may hold only the job's processors, and none of those may be near. */
        hwloc_bitmap_and(both, both, hwloc_topology_get_topology_cpuset(opal_hwloc_topology));
        if (!hwloc_bitmap_iszero(both)) {
            hwloc_bitmap_or(both, both, own);
            part = hwloc_get_obj_covering_cpuset(opal_hwloc_topology, both);
        }
    }
    hwloc_bitmap_free(own);
    hwloc_bitmap_free(both);
    return part != NULL ? (unsigned) hwloc_bitmap_weight(part->cpuset) : UINT_MAX;
}

static bool adopt_best(const survey_t *survey)
{
    oriel_verbs_candidate_t candidates[MAX_PORTS];
    for (size_t i = 0; i < survey->count; i++) {
        const oriel_verbs_port_t *port = &survey->ports[i];
        candidates[i] = (oriel_verbs_candidate_t){
            .is_infiniband = is_infiniband(&port->address),
            .subnet = port->address.gid.global.subnet_prefix,
            .rate = rate_of(&port->state),
            .distance = survey->count > 1 ? distance_to(survey->devices[i]) : 0};
    }
    oriel_verbs_port_t *port = &oriel_verbs_port;
    *port = survey->ports[oriel_verbs_choose(candidates, survey->count,
                                             (unsigned) opal_process_info.my_local_rank)];
    oriel_verbs_address_t *address = &port->address;
    address->rank = OPAL_PROC_MY_NAME.vpid;
    (void) snprintf(address->host, sizeof address->host, "%s", opal_process_info.nodename);
    oriel_verbs_trace("chose %s:%u, GID %u", port->device, port->number, port->gid_index);
    return getrandom(&address->cookie, sizeof address->cookie, 0) == sizeof address->cookie;
}

static void report_no_port(const char *refusal)
{
    const oriel_verbs_settings_t *settings = &oriel_verbs_settings;
    bool names_port = !oriel_verbs_list_has(settings->device, "", 0) || settings->port != 0;
    if (*refusal == '\0') {
        refusal = names_port ? "no port matches btl_verbs_device and btl_verbs_port"
                             : "there is no RDMA device";
    }
    oriel_verbs_trace("stays down: %s", refusal);
    /* Once for each node. The host's messages go by way of mpirun, which may lose them this early.
     */
    if ((names_port || settings->gid_index >= 0 || settings->pkey_index != 0)
        && opal_process_info.my_local_rank == 0) {
        (void) fprintf(stderr, "Oriel: btl verbs stays down on %s: %s.\n",
                       opal_process_info.nodename, refusal);
    }
}

bool oriel_verbs_choose_port(void)
{
    survey_t *survey = calloc(1, sizeof *survey);
    if (survey == NULL) {
        return false;
    }
    int count = 0;
    struct ibv_device **devices = ibv_get_device_list(&count);
    for (int i = 0; devices != NULL && i < count; i++) {
        survey_device(devices[i], survey);
    }
    bool found = survey->count > 0 && adopt_best(survey);
    if (!found) {
        report_no_port(survey->refusal);
    }
    if (devices != NULL) {
        ibv_free_device_list(devices);
    }
    free(survey);
    return found;
}

struct ibv_context *oriel_verbs_open_port(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    if (devices == NULL) {
        return NULL;
    }
    struct ibv_device **device = devices;
    while (*device != NULL && strcmp(ibv_get_device_name(*device), oriel_verbs_port.device) != 0) {
        device++;
    }
    errno = ENODEV;
    struct ibv_context *context = *device != NULL ? ibv_open_device(*device) : NULL;
    int error = errno;
    ibv_free_device_list(devices);
    errno = error;
    return context;
}

bool oriel_verbs_reaches(const oriel_verbs_address_t *peer)
{
    const oriel_verbs_address_t *own = &oriel_verbs_port.address;
    if (is_infiniband(own) != is_infiniband(peer)) {
        return false;
    }
    return is_infiniband(own)
               ? own->gid.global.subnet_prefix == peer->gid.global.subnet_prefix
               : reach_of(&own->gid, own->gid_type) == reach_of(&peer->gid, peer->gid_type);
}

struct ibv_ah_attr oriel_verbs_path_to(const oriel_verbs_address_t *peer)
{
    const oriel_verbs_port_t *port = &oriel_verbs_port;
    return (struct ibv_ah_attr){
        .grh = {.dgid = peer->gid,
                .sgid_index = port->gid_index,
                .hop_limit = UINT8_MAX,
                .traffic_class = (uint8_t) oriel_verbs_settings.traffic_class},
        .dlid = peer->lid,
        .sl = (uint8_t) oriel_verbs_settings.service_level,
        .is_global = !is_infiniband(peer) || (port->state.flags & IBV_QPF_GRH_REQUIRED),
        .port_num = port->number};
}
