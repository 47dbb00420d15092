#include "ompi/mca/osc/rdma/tools/variables.h"

#include "opal/mca/base/mca_base_pvar.h"

#include "ompi/mca/osc/rdma/transport/window.h"

typedef enum { IN_COUNTERS, IN_XPMEM, IN_TOTAL, IN_WINDOW } source_t;

typedef struct {
    const char *name;
    int class;
    source_t source;
    size_t offset;
    const char *help;
} variable_t;

#define COUNTER(field) MCA_BASE_PVAR_CLASS_COUNTER, IN_COUNTERS, offsetof(oriel_counters_t, field)
#define TOTAL(field) MCA_BASE_PVAR_CLASS_COUNTER, IN_TOTAL, offsetof(oriel_stats_t, field)
#define WINDOW(field) MCA_BASE_PVAR_CLASS_COUNTER, IN_WINDOW, offsetof(oriel_stats_t, field)
#define LEVEL(field) MCA_BASE_PVAR_CLASS_LEVEL, IN_COUNTERS, offsetof(oriel_counters_t, field)
#define XPMEM(class, field) \
    MCA_BASE_PVAR_CLASS_##class, IN_XPMEM, offsetof(oriel_xpmem_stats_t, field)

static const variable_t variables[] = {
    {"direct_operations", TOTAL(routes[ORIEL_ROUTE_DIRECT].operations),
     "Operations on memory that is mapped here"},
    {"direct_bytes", TOTAL(routes[ORIEL_ROUTE_DIRECT].bytes),
     "Bytes of operations on memory that is mapped here"},
    {"mailbox_operations", TOTAL(routes[ORIEL_ROUTE_MAILBOX].operations),
     "Operations on the private memory of ranks on the same node"},
    {"mailbox_bytes", TOTAL(routes[ORIEL_ROUTE_MAILBOX].bytes),
     "Bytes of operations on the private memory of ranks on the same node"},
    {"message_operations", TOTAL(routes[ORIEL_ROUTE_MESSAGE].operations),
     "Operations sent as messages"},
    {"message_bytes", TOTAL(routes[ORIEL_ROUTE_MESSAGE].bytes),
     "Bytes of operations sent as messages"},
    {"rdma_operations", TOTAL(routes[ORIEL_ROUTE_RDMA].operations), "Operations done by RDMA"},
    {"rdma_bytes", TOTAL(routes[ORIEL_ROUTE_RDMA].bytes), "Bytes of operations done by RDMA"},
    {"claim_backs", TOTAL(events[ORIEL_CLAIM_BACKS]),
     "Fragments and large transfers that this process applied itself, by CMA"},
    {"table_lookups", TOTAL(events[ORIEL_TABLE_LOOKUPS]),
     "Searches of a region table, for an address in none of the regions hit lately"},
    {"table_misses", TOTAL(events[ORIEL_TABLE_MISSES]),
     "Searches that found nothing: the region had to be fetched by RDMA, or is not attached"},
    {"epoch_changes", TOTAL(events[ORIEL_GENERATION_CHANGES]),
     "Times that a target's detach made this process forget the regions that it had hit"},
    {"regions", LEVEL(regions.now), "Regions that this process has attached now"},
    {"regions_peak", LEVEL(regions.peak),
     "Most regions that this process has had attached at once"},
    {"mailbox_batches", TOTAL(events[ORIEL_MAILBOX_FRAGS]),
     "Fragments posted for the private memory of ranks on the same node"},
    {"messages_sent", TOTAL(events[ORIEL_MESSAGES_SENT]),
     "Messages sent through a BTL, replies included"},
    {"datatypes_sent", TOTAL(events[ORIEL_DATATYPES_SENT]),
     "Descriptions of target datatypes sent through a BTL"},
    {"nic_operations", TOTAL(events[ORIEL_NIC_OPERATIONS]),
     "Puts, gets and atomic operations given to a BTL"},
    {"bounced_bytes", TOTAL(events[ORIEL_BOUNCED_BYTES]),
     "Bytes of large RDMA transfers that were copied because their buffer could not be registered"},
    {"ring_frags", TOTAL(events[ORIEL_RING_FRAGS]),
     "Fragments that their targets applied from an RDMA ring"},
    {"ring_claim_backs", TOTAL(events[ORIEL_RING_CLAIM_BACKS]),
     "Fragments that this process took back from such a ring, to apply them itself"},
    {"xpmem_attachments", XPMEM(LEVEL, attachments), "XPMEM attachments that this process has now"},
    {"xpmem_attaches", XPMEM(COUNTER, attaches), "XPMEM attachments that it has made"},
    {"xpmem_refusals", XPMEM(COUNTER, refusals),
     "Ranges that osc_rdma_xpmem_limit kept it from attaching"},
    {"gpu_copies", COUNTER(gpu_copies), "Copies, of one block or of rows, given to a GPU's driver"},
    {"gpu_mappings", COUNTER(gpu_mappings), "GPU allocations of other ranks opened by IPC"},
    {"gpu_staged_bytes", COUNTER(gpu_staged_bytes),
     "Bytes of operations whose GPU buffers went through this process's host memory"},
    {"put_retry_count", WINDOW(events[ORIEL_PUT_RETRIES]),
     "Times that a BTL lacked the resources for a put of this window's data"},
    {"get_retry_count", WINDOW(events[ORIEL_GET_RETRIES]),
     "Times that a BTL lacked the resources for a get of this window's data"},
};

typedef struct {
    const void *win;
    oriel_stats_t stats;
} search_t;

/* A tool may still have the handle of a window that has been freed, or is another component's. */
static void take_if_sought(oriel_window_t *window, void *context)
{
    search_t *search = context;
    if (window->win == search->win) {
        search->stats = oriel_window_stats(window);
    }
}

static int read_variable(const mca_base_pvar_t *registered, void *value, void *object)
{
    const variable_t *variable = registered->ctx;
    search_t search = {.win = object};
    if (variable->source == IN_TOTAL) {
        search.stats = oriel_windows_stats();
    } else if (variable->source == IN_WINDOW) {
        oriel_windows_visit(take_if_sought, &search);
    }
    const char *source = variable->source == IN_COUNTERS ? (char *) &oriel_counters
                         : variable->source == IN_XPMEM  ? (char *) &oriel_xpmem_stats
                                                         : (char *) &search.stats;
    *(unsigned long *) value = oriel_shared_load((const void *) (source + variable->offset));
    return OMPI_SUCCESS;
}

void oriel_variables_register(const mca_base_component_t *component)
{
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const variable_t *variable = &variables[i];
        bool bound = variable->source == IN_WINDOW;
        (void) mca_base_component_pvar_register(
            component, variable->name, variable->help, OPAL_INFO_LVL_4, variable->class,
            MCA_BASE_VAR_TYPE_UNSIGNED_LONG, NULL,
            bound ? MCA_BASE_VAR_BIND_MPI_WIN : MCA_BASE_VAR_BIND_NO_OBJECT,
            MCA_BASE_PVAR_FLAG_CONTINUOUS | (bound ? 0 : MCA_BASE_PVAR_FLAG_READONLY),
            read_variable, NULL, NULL, (void *) variable);
    }
}
