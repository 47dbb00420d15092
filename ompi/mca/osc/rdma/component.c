/* osc rdma: the component's start, selection and end. */
#include "ompi/mca/osc/rdma/accelerator/accelerator.h"
#include "ompi/mca/osc/rdma/api/info.h"
#include "ompi/mca/osc/rdma/compat/lenient_hints.h"
#include "ompi/mca/osc/rdma/compat/stock_osc.h"
#include "ompi/mca/osc/rdma/datatype/datatype.h"
#include "ompi/mca/osc/rdma/parameters.h"
#include "ompi/mca/osc/rdma/tools/audit.h"
#include "ompi/mca/osc/rdma/tools/report.h"
#include "ompi/mca/osc/rdma/tools/variables.h"
#include "ompi/mca/osc/rdma/transport/bml.h"

#include <limits.h>

#include "ompi/runtime/mpiruntime.h"

OMPI_DECLSPEC extern ompi_osc_base_component_t ORIEL_OSC_COMPONENT;

/* Parameters and counters are osc_rdma_*, whatever the host calls this component. */
static const mca_base_component_t public_name = {OMPI_OSC_BASE_VERSION_3_0_0,
                                                 .mca_component_name = "rdma"};

static int component_register(void)
{
    oriel_parameters_register(&public_name);
    oriel_variables_register(&public_name);
    return OMPI_SUCCESS;
}

/* This runs before the job's exchange of addresses, and before the PML starts, which must know that
 * a second thread will drive it. */
static int component_open(void)
{
    /* If MPI_T_init_thread came first, Open MPI 5 has just unloaded its own osc rdma, and with it
     * every variable of that name. */
    int index = 0;
    if (mca_base_var_find_by_name("osc_rdma_link", &index) != OPAL_SUCCESS) {
        (void) component_register();
    }
    oriel_compat_retire_stock_osc(&ORIEL_OSC_COMPONENT);
    oriel_report_announce();
    if (oriel_settings.progress_thread) {
        ompi_mpi_thread_multiple = true;
        opal_set_using_threads(true);
    }
    return OMPI_SUCCESS;
}

static int component_init(bool progress_threads, bool mpi_threads)
{
    oriel_bml_init(progress_threads, mpi_threads);
    oriel_contexts_init(oriel_frag_free);
    oriel_error_init();
    oriel_predefined_init();
    oriel_info_init();
    oriel_compat_lenient_hints_init();
    oriel_accelerator_init();
    oriel_report_init();
    oriel_audit_init();
    oriel_compat_rename_osc(&ORIEL_OSC_COMPONENT, public_name.mca_component_name);
    return OMPI_SUCCESS;
}

/* Ranks bid alone and must all reach the same choice, so the bid depends on nothing. */
static int component_query(ompi_win_t *win, void **base, size_t size, int disp_unit,
                           struct ompi_communicator_t *comm, opal_info_t *info, int flavor)
{
    (void) win, (void) base, (void) size, (void) disp_unit, (void) comm, (void) info, (void) flavor;
    return (int) oriel_min(oriel_settings.priority, INT_MAX);
}

static int component_select(ompi_win_t *win, void **base, size_t size, int disp_unit,
                            struct ompi_communicator_t *comm, opal_info_t *info, int flavor,
                            int *model)
{
    uint64_t start_ns = oriel_report_clock();
    int error = oriel_create(win, base, size, disp_unit, comm, info, flavor, model);
    if (error == OMPI_SUCCESS) {
        oriel_audit_open(oriel_module_of(win), base, size);
        oriel_report_open(oriel_module_of(win), size, start_ns);
    }
    return error;
}

static int component_finalize(void)
{
    oriel_audit_finalize();
    oriel_compat_lenient_hints_finalize();
    oriel_info_finalize();
    oriel_compat_rename_osc(&ORIEL_OSC_COMPONENT, ORIEL_OSC_NAME);
    oriel_transports_stop();
    oriel_transports_finalize();
    oriel_datatype_finalize();
    oriel_contexts_finalize();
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
