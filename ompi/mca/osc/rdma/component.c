/* osc rdma: the component's parameters, performance variables and selection. */
#include "ompi/mca/osc/rdma/api/calls.h"
#include "ompi/mca/osc/rdma/api/info.h"

#include <limits.h>

#include "ompi/runtime/mpiruntime.h"

#include "ompi/mca/osc/rdma/api/gpu.h"
#include "ompi/mca/osc/rdma/api/ledger.h"
#include "ompi/mca/osc/rdma/core/datatype.h"
#include "ompi/mca/osc/rdma/core/settings.h"
#include "ompi/mca/osc/rdma/diagnostics/variables.h"
#include "ompi/mca/osc/rdma/link/bml.h"
#include "ompi/mca/osc/rdma/link/message/message.h"
#include "ompi/mca/osc/rdma/link/nic/nic.h"
#include "ompi/mca/osc/rdma/link/node/node.h"
#include "opal/mca/common/oriel/host/mpi/lenient_hints.h"
#include "opal/mca/common/oriel/host/mpi/stock_osc.h"
#include "opal/mca/common/oriel/host/version.h"

OMPI_DECLSPEC extern ompi_osc_base_component_t ORIEL_OSC_COMPONENT;

/* Parameters and counters are osc_rdma_*, whatever the host calls this component. One that the
 * stock component registers too must have the same type. */
static const mca_base_component_t public_name = {OMPI_OSC_BASE_VERSION_3_0_0,
                                                 .mca_component_name = "rdma"};

static unsigned priority;

static void register_flag(const char *name, bool *flag, bool initial, mca_base_var_info_lvl_t level,
                          const char *help)
{
    *flag = initial;
    (void) mca_base_component_var_register(&public_name, name, help, MCA_BASE_VAR_TYPE_BOOL, NULL,
                                           0, 0, level, MCA_BASE_VAR_SCOPE_READONLY, flag);
}

static void register_number(const char *name, unsigned *number, unsigned initial, const char *help)
{
    *number = initial;
    (void) mca_base_component_var_register(&public_name, name, help, MCA_BASE_VAR_TYPE_UNSIGNED_INT,
                                           NULL, 0, 0, OPAL_INFO_LVL_5, MCA_BASE_VAR_SCOPE_READONLY,
                                           number);
}

static void register_link(void)
{
    static const mca_base_var_enum_value_t links[] = {{ORIEL_LINK_AUTO, "auto"},
                                                      {ORIEL_LINK_MESSAGE, "message"},
                                                      {ORIEL_LINK_NIC, "nic"},
                                                      {0, NULL}};
    mca_base_var_enum_t *names = NULL;
    oriel_settings.link = ORIEL_LINK_AUTO;
    if (mca_base_var_enum_create("osc_rdma_link", links, &names) == OPAL_SUCCESS) {
        (void) mca_base_component_var_register(
            &public_name, "link",
            "How other ranks are reached: auto takes shared memory on a node, and off it RDMA "
            "where a BTL offers that, or else messages; message and nic take that link for all",
            MCA_BASE_VAR_TYPE_INT, names, 0, 0, OPAL_INFO_LVL_5, MCA_BASE_VAR_SCOPE_READONLY,
            &oriel_settings.link);
        OBJ_RELEASE(names);
    }
}

static int component_register(void)
{
    if (!oriel_host_matches("osc rdma")) {
        return OMPI_ERR_NOT_AVAILABLE;
    }
    priority = 101;
    (void) mca_base_component_var_register(
        &public_name, "priority", "Priority of this component among those selected; osc/sm has 100",
        MCA_BASE_VAR_TYPE_UNSIGNED_INT, NULL, 0, 0, OPAL_INFO_LVL_3, MCA_BASE_VAR_SCOPE_READONLY,
        &priority);
    register_link();
    register_flag("progress_thread", &oriel_settings.progress_thread, false, OPAL_INFO_LVL_2,
                  "Serve ranks on other nodes from a thread while this one computes. Open MPI then "
                  "takes all of its locks, as under MPI_THREAD_MULTIPLE");
    register_number("progress_interval", &oriel_settings.progress_interval, 500,
                    "Longest sleep of the idle progress thread, in microseconds");
    register_number("subscribers", &oriel_settings.subscribers, ORIEL_SUBSCRIBERS_MAX,
                    "How many RDMA origins a dynamic window tells of its detaches, 64 at most; any "
                    "others pay one more read for each operation");
    register_flag("acc_single_intrinsic", &oriel_settings.acc_single_intrinsic, false,
                  OPAL_INFO_LVL_5,
                  "Default of the acc_single_intrinsic info key: the promise that every accumulate "
                  "is of one element, which over RDMA then takes one atomic operation and no lock");
    register_flag(
        "allow_unattached", &oriel_settings.allow_unattached, false, OPAL_INFO_LVL_2,
        "Let operations on a dynamic window reach memory that the target has not attached, "
        "as coarray programs with pointer components do");
    register_flag(
        "check_memory", &oriel_settings.check_memory, false, OPAL_INFO_LVL_4,
        "Before a rank serves an operation, have it ask the kernel whether its window memory "
        "is still mapped and writable: MPI_ERR_RMA_RANGE instead of a fault, for a system call");
    register_flag("cma", &oriel_settings.cma, true, OPAL_INFO_LVL_5,
                  "Reach the private memory of a rank on the same node by process_vm_readv and "
                  "process_vm_writev while that rank is not calling MPI");
    register_flag("gpu", &oriel_settings.gpu, true, OPAL_INFO_LVL_5,
                  "Once the process has loaded a GPU's driver, ask it about every buffer. Turning "
                  "this off is a promise that none is GPU memory");
    register_flag("no_locks", &oriel_settings.no_locks, false, OPAL_INFO_LVL_5,
                  "Default of the no_locks info key");
    oriel_variables_register(&public_name);
    return OMPI_SUCCESS;
}

/* This runs before the PML starts, which must know that a second thread will drive it. */
static int component_open(void)
{
    oriel_host_retire_stock_osc(&ORIEL_OSC_COMPONENT);
    if (oriel_settings.progress_thread) {
        ompi_mpi_thread_multiple = true;
        opal_set_using_threads(true);
    }
    return OMPI_SUCCESS;
}

static int component_init(bool progress_threads, bool mpi_threads)
{
    oriel_bml_init(progress_threads, mpi_threads);
    oriel_error_init();
    oriel_predefined_init();
    oriel_info_init();
    oriel_host_lenient_hints_init();
    oriel_gpu_init();
    return OMPI_SUCCESS;
}

/* Ranks bid alone and must all reach the same choice, so the bid depends on nothing. */
static int component_query(ompi_win_t *win, void **base, size_t size, int disp_unit,
                           struct ompi_communicator_t *comm, opal_info_t *info, int flavor)
{
    (void) win, (void) base, (void) size, (void) disp_unit, (void) comm, (void) info, (void) flavor;
    return (int) oriel_min(priority, INT_MAX);
}

static int component_select(ompi_win_t *win, void **base, size_t size, int disp_unit,
                            struct ompi_communicator_t *comm, opal_info_t *info, int flavor,
                            int *model)
{
    int error = oriel_create(win, base, size, disp_unit, comm, info, flavor, model);
    if (error == OMPI_SUCCESS) {
        oriel_enter();
        oriel_ledger_enter(oriel_module_of(win));
        oriel_leave();
    }
    return error;
}

static int component_finalize(void)
{
    oriel_host_lenient_hints_finalize();
    oriel_info_finalize();
    oriel_enter();
    oriel_message_finalize();
    oriel_progress_stop();
    oriel_node_finalize();
    oriel_nic_finalize();
    oriel_datatype_finalize();
    oriel_leave();
    return OMPI_SUCCESS;
}

ompi_osc_base_component_t ORIEL_OSC_COMPONENT = {
    .osc_version =
        {
            OMPI_OSC_BASE_VERSION_3_0_0,
            .mca_component_name = ORIEL_OSC_NAME,
            MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                  OMPI_RELEASE_VERSION),
            .mca_open_component = component_open,
            .mca_register_component_params = component_register,
        },
    .osc_init = component_init,
    .osc_query = component_query,
    .osc_select = component_select,
    .osc_finalize = component_finalize,
};
