#include "ompi/mca/osc/rdma/parameters.h"

#include "ompi/mca/osc/rdma/base/settings.h"
#include "opal/mca/common/oriel/compat/parameter.h"

#define SETTING(field, kind, number)                                                    \
    .name = #field, .storage = &oriel_settings.field, .type = MCA_BASE_VAR_TYPE_##kind, \
    .level = OPAL_INFO_LVL_##number
#define IGNORED(field, kind)                                                     \
    .name = #field, .storage = &ignored.field, .type = MCA_BASE_VAR_TYPE_##kind, \
    .level = OPAL_INFO_LVL_9
#define NO_EFFECT "Accepted as by the stock component, without effect: "

oriel_settings_t oriel_settings;

static const oriel_settings_t defaults = {
    .priority = 101,
    .transport = ORIEL_TRANSPORT_AUTO,
    .locking_mode = ORIEL_LOCK_ALL_ON_DEMAND,
    .progress_interval = 500,
    .subscribers = ORIEL_SUBSCRIBERS_MAX,
    .eager_ranks = ORIEL_EAGER_RANKS_MAX,
    .rings = 8,
    .acc_use_amo = true,
    .network_max_amo = 32,
    .cma = true,
    .xpmem = true,
    .xpmem_limit = 8192,
    .gpu = true,
    .audit_lock_seconds = 10,
};

static struct ignored {
    unsigned buffer_size, max_attach;

    char *btls, *mtls, *backing_directory;
} ignored;

static const mca_base_var_enum_value_t transports[] = {{ORIEL_TRANSPORT_AUTO, "auto"},
                                                       {ORIEL_TRANSPORT_MESSAGE, "message"},
                                                       {ORIEL_TRANSPORT_RDMA, "nic"},
                                                       {0, NULL}};

static const mca_base_var_enum_value_t locking_modes[] = {
    {ORIEL_LOCK_ALL_AT_ONCE, "two_level"}, {ORIEL_LOCK_ALL_ON_DEMAND, "on_demand"}, {0, NULL}};

/* One that the stock component registers too must have the same type. */
static const oriel_parameter_t parameters[] = {
    {SETTING(report, BOOL, 1),
     .help = "Print a summary of the job's one-sided communication, with advice, at its end. It "
             "covers the ranks that set this"},
    {SETTING(report_file, STRING, 1),
     .help = "Write that summary to this file as JSON instead. The lowest reporting rank decides"},
    {SETTING(audit, BOOL, 1),
     .help = "Report memory that is freed while in a window, regions that are never detached, "
             "origin buffers that change before their operation completes, and possible "
             "deadlocks of locks. Slow. Implies strict"},
    {SETTING(audit_fail, BOOL, 2),
     .help = "Audit, and let a rank that has freed window memory or changed an origin buffer too "
             "early exit with status 1 instead of 0"},
    {SETTING(audit_lock_seconds, UNSIGNED_INT, 3),
     .help = "Seconds of waiting for a lock after which the audit reports a possible deadlock; 0 "
             "for never"},
    {SETTING(strict, BOOL, 2),
     .help = "Treat as errors the mistakes that Open MPI's own components let through, such as "
             "freeing a locked window. Otherwise they get a warning where they would abort"},
    {SETTING(progress_thread, BOOL, 2),
     .help = "Serve ranks on other nodes from a thread while this one computes. Open MPI then "
             "takes all of its locks, as under MPI_THREAD_MULTIPLE"},
    {SETTING(allow_unattached, BOOL, 2),
     .help = "Let operations on a dynamic window reach memory that the target has not attached, "
             "as coarray programs with pointer components do"},
    {SETTING(priority, UNSIGNED_INT, 3),
     .help = "Priority of this component among those selected; osc/sm has 100"},
    {SETTING(minimum_memory_alignment, SIZE_T, 3), .power_of_two = true,
     .help = "Least alignment of allocated windows; 0 takes a page, or a cache line for a window "
             "that is smaller than one"},
    {SETTING(check_memory, BOOL, 4),
     .help =
         "Before a rank serves an operation, have it ask the kernel whether its window memory "
         "is still mapped and writable: MPI_ERR_RMA_RANGE instead of a fault, for a system call"},
    {.name = "link",
     .storage = &oriel_settings.transport,
     .type = MCA_BASE_VAR_TYPE_INT,
     .level = OPAL_INFO_LVL_5,
     .choices = transports,
     .help =
         "How other ranks are reached: auto takes shared memory on a node, and off it RDMA "
         "where a BTL offers that, or else messages; message and nic take that transport for all"},
    {SETTING(progress_interval, UNSIGNED_INT, 5),
     .help = "Longest sleep of the idle progress thread, in microseconds"},
    {SETTING(subscribers, UNSIGNED_INT, 5), .most = ORIEL_SUBSCRIBERS_MAX,
     .help = "How many RDMA origins a dynamic window tells of its detaches, 64 at most; any others "
             "pay one more read for each operation"},
    {SETTING(eager_ranks, UNSIGNED_INT, 5), .most = ORIEL_EAGER_RANKS_MAX,
     .help = "Largest window, 64 ranks at most, whose ranks all exchange their RDMA keys as it is "
             "made; in a larger one they fetch them on first contact"},
    {SETTING(rings, UNSIGNED_INT, 5), .most = ORIEL_RINGS_MAX,
     .help = "How many RDMA origins, 32 at most, may have this rank apply their accumulates and "
             "strided operations to a window while it is in MPI; any others apply their own"},
    {SETTING(cma, BOOL, 5),
     .help = "Reach the private memory of a rank on the same node by process_vm_readv and "
             "process_vm_writev while that rank is not calling MPI"},
    {SETTING(xpmem, BOOL, 4),
     .help = "Where the XPMEM kernel module is loaded, let the ranks of a node map the private "
             "memory in each other's windows"},
    {SETTING(xpmem_limit, UNSIGNED_INT, 5),
     .help = "Most XPMEM attachments of a process, each for one or more regions of one rank of one "
             "window; further regions are reached as without XPMEM"},
    {SETTING(gpu, BOOL, 5),
     .help = "Once the process has loaded a GPU's driver, ask it about every buffer. Turning this "
             "off is a promise that none is GPU memory"},
    {SETTING(no_locks, BOOL, 5), .help = "Default of the no_locks info key"},
    {SETTING(acc_single_intrinsic, BOOL, 5),
     .help = "Default of the acc_single_intrinsic info key: the promise that every accumulate is "
             "of one element, which over RDMA then takes one atomic operation and no lock"},
    {SETTING(acc_use_amo, BOOL, 5),
     .help = "Under acc_single_intrinsic, use all of the network's atomic operations; if false, "
             "only compare-and-swap"},
    {SETTING(network_max_amo, UNSIGNED_LONG, 5),
     .help = "Most elements of an accumulate that takes the network's atomic operations. Oriel "
             "uses them for single elements only, so all that matters is whether this is 0"},
    {SETTING(locking_mode, INT, 5), .choices = locking_modes,
     .help =
         "When MPI_Win_lock_all locks the ranks of other nodes: on_demand, as it reaches them; or "
         "two_level, before it returns and in rank order, at a round trip each"},
    {IGNORED(max_attach, UNSIGNED_INT), .help = NO_EFFECT "only memory limits a window's regions"},
    {IGNORED(buffer_size, UNSIGNED_INT), .help = NO_EFFECT "each transport sizes its own buffers"},
    {IGNORED(btls, STRING), .help = NO_EFFECT "choose the BTLs with --mca btl"},
    {IGNORED(mtls, STRING), .help = NO_EFFECT "no MTL lowers Oriel's priority"},
    {IGNORED(backing_directory, STRING), .help = NO_EFFECT "Oriel's shared memory has no files"},
};

void oriel_parameters_register(const mca_base_component_t *component)
{
    oriel_settings = defaults;
    ignored = (struct ignored){.buffer_size = 32768, .max_attach = 64};
    for (size_t i = 0; i < sizeof parameters / sizeof *parameters; i++) {
        oriel_parameter_register(component, &parameters[i]);
    }
}
