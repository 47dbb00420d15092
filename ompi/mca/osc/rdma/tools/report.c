#include "ompi/mca/osc/rdma/tools/report.h"

#include "ompi_config.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/communicator/communicator.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/hook/base/base.h"
#include "ompi/mca/pml/pml.h"

#include "ompi/mca/osc/rdma/api/module.h"
#include "ompi/mca/osc/rdma/base/settings.h"
#include "ompi/mca/osc/rdma/tools/print.h"
#include "ompi/mca/osc/rdma/tools/profile.h"
#include "opal/mca/common/oriel/compat/series.h"

/* No receive of the program's matches it, and the program's own collectives are over. */
enum { TAG = MCA_COLL_BASE_TAG_GATHERV };
enum { NOBODY = -1 };

static char takes_part_key[] = "oriel.report";

static oriel_summary_t summary, received;
static oriel_job_t job;
static char directory[PATH_MAX]; /* the working one at the start */
static ompi_hook_base_component_t hooks;
static uint64_t run_start_ns;

static bool is_first_of_job(const oriel_window_t *window)
{
    for (int rank = 0; rank < window->rank; rank++) {
        if (ompi_group_get_proc_name(window->win->w_group, rank).jobid == OPAL_PROC_MY_NAME.jobid) {
            return false;
        }
    }
    return true;
}

static void add_window(oriel_window_t *window)
{
    static oriel_mutex_t summary_mutex;
    oriel_row_t row = {.windows = is_first_of_job(window),
                       .ranks = window->size,
                       .has_users_memory =
                           window->dynamic || window->win->w_flavor == MPI_WIN_FLAVOR_CREATE,
                       .was_at_xpmem_limit = oriel_xpmem_stats.refusals != 0,
                       .heap = oriel_shared_heap_state(),
                       .stats = oriel_window_stats(window)};
    memcpy(row.name, window->win->w_name, strnlen(window->win->w_name, sizeof row.name - 1));
    oriel_profile_read(oriel_module_of(window->win), &row);
    oriel_mutex_lock(&summary_mutex);
    oriel_summary_add(&summary, &row);
    oriel_mutex_unlock(&summary_mutex);
}

static void add_open_window(oriel_window_t *window, void *context)
{
    (void) context;
    add_window(window);
}

static bool takes_part(int rank)
{
    opal_process_name_t name = ompi_group_get_proc_name(MPI_COMM_WORLD->c_local_group, rank);
    uint8_t *answer = NULL;
    size_t size = 0;
    int status = OPAL_SUCCESS;
    OPAL_MODEX_RECV_STRING(status, takes_part_key, &name, &answer, &size);
    bool yes = status == OPAL_SUCCESS && size == 1 && *answer != 0;
    free(answer);
    return yes;
}

/* Of `count` ranks from `first` on, the lowest that takes part stands for all. */
static int speaker_for(int first, int count)
{
    for (int rank = first; rank - first < count && rank < job.ranks; rank++) {
        if (takes_part(rank)) {
            return rank;
        }
    }
    return NOBODY;
}

/* Whether this rank is left with the sum. */
static bool gather(int rank)
{
    oriel_summary_close(&summary, rank, oriel_clock_ns() - run_start_ns);
    for (int step = 1; step < job.ranks; step *= 2) {
        int partner = speaker_for((rank ^ step) & -step, step);
        int error = OMPI_SUCCESS;
        if (partner == NOBODY) {
            continue;
        }
        if (partner < rank) {
            oriel_summary_sort(&summary, ORIEL_SUMMARY_NAMES);
            error = MCA_PML_CALL(send(&summary, oriel_summary_bytes(&summary), MPI_BYTE, partner,
                                      TAG, MCA_PML_BASE_SEND_STANDARD, MPI_COMM_WORLD));
        } else {
            error = MCA_PML_CALL(recv(&received, sizeof received, MPI_BYTE, partner, TAG,
                                      MPI_COMM_WORLD, MPI_STATUS_IGNORE));
        }
        if (error != OMPI_SUCCESS) {
            (void) fprintf(stderr, "Oriel: the report lacks the part of rank %d.\n",
                           partner < rank ? rank : partner);
        } else if (partner > rank) {
            oriel_summary_merge(&summary, &received);
        }
        if (partner < rank) {
            return false;
        }
    }
    return true;
}

static bool wants_file(void)
{
    return oriel_settings.report_file != NULL && oriel_settings.report_file[0] != '\0';
}

static bool wants_report(void)
{
    return oriel_settings.report || wants_file();
}

/* A spawned job inherits the parameter, and must not overwrite its parent's file. */
static FILE *open_file(void)
{
    const char *given = oriel_settings.report_file;
    bool relative = given[0] != '/' && directory[0] != '\0';
    char suffix[32] = "";
    char path[PATH_MAX];
    if (job.spawned) {
        (void) snprintf(suffix, sizeof suffix, ".%u", (unsigned) OPAL_PROC_MY_NAME.jobid);
    }
    if (snprintf(path, sizeof path, "%s%s%s%s", relative ? directory : "", relative ? "/" : "",
                 given, suffix)
        >= (int) sizeof path) {
        errno = ENAMETOOLONG;
        return NULL;
    }
    return fopen(path, "we");
}

static bool write_file(void)
{
    FILE *file = open_file();
    if (file != NULL) {
        oriel_print_json(file, job, &summary);
        bool failed = ferror(file);
        if (fclose(file) == 0 && !failed) {
            return true;
        }
    }
    (void) fprintf(stderr, "Oriel: cannot write osc_rdma_report_file, %s: %s.\n",
                   oriel_settings.report_file, strerror(errno));
    return false;
}

/* In one piece, so that no other rank's output lands inside it. */
static void write_text(void)
{
    char *text = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&text, &length);
    oriel_print_text(memory != NULL ? memory : stderr, job, &summary);
    if (memory != NULL && fclose(memory) == 0) {
        (void) fputs(text, stderr);
    }
    free(text);
}

static void write_report(void)
{
    if (summary.reporters < job.ranks) {
        (void) fprintf(stderr,
                       "Oriel: the report covers %d of %d ranks; set osc_rdma_report or "
                       "osc_rdma_report_file on all.\n",
                       summary.reporters, job.ranks);
    }
    if (!(wants_file() && write_file())) {
        write_text();
    }
}

static int finish(MPI_Comm comm, int key, void *value, void *context)
{
    (void) comm, (void) key, (void) value, (void) context;
    int rank = ompi_comm_rank(MPI_COMM_WORLD);
    (void) ompi_hook_base_deregister_callbacks(&hooks);
    oriel_free_observer = NULL;
    oriel_windows_visit(add_open_window, NULL);
    if (gather(rank) && (summary.count > 0 || !job.spawned)) {
        write_report();
    }
    return MPI_SUCCESS;
}

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF in reverse order, so this one goes after
 * those with which libraries free their windows. */
static void start(int argc, char **argv, int requested, int *provided)
{
    (void) argc, (void) argv, (void) requested, (void) provided;
    MPI_Comm parent = MPI_COMM_NULL;
    int key = MPI_KEYVAL_INVALID;
    PMPI_Comm_get_parent(&parent);
    job =
        (oriel_job_t){.ranks = ompi_comm_size(MPI_COMM_WORLD), .spawned = parent != MPI_COMM_NULL};
    if (getcwd(directory, sizeof directory) == NULL) {
        directory[0] = '\0';
    }
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    PMPI_Comm_free_keyval(&key);
    run_start_ns = oriel_clock_ns();
}

/* A no is published too: PMIx may wait for a key that is missing. */
void oriel_report_announce(void)
{
    uint8_t answer = wants_report();
    int status = OPAL_SUCCESS;
    OPAL_MODEX_SEND_STRING(status, ORIEL_MODEX_GLOBAL, takes_part_key, &answer, sizeof answer);
    (void) status; /* where nothing can be published, no BTL reaches another rank */
}

uint64_t oriel_report_clock(void)
{
    return wants_report() ? oriel_clock_ns() : 0;
}

void oriel_report_open(oriel_module_t *module, size_t size, uint64_t start_ns)
{
    if (wants_report()) {
        oriel_profile_open(module, size, start_ns);
    }
}

void oriel_report_init(void)
{
    if (wants_report()) {
        hooks.hookm_mpi_init_bottom = start;
        (void) ompi_hook_base_register_callbacks(&hooks);
        oriel_free_observer = add_window;
    }
}
