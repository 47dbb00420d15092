/* oriel-probe TOPIC
 *
 *   machine    prints findings; the first is whether Oriel is selected
 *   selection  tells "selected" if it is
 *   pair       tells what the nodes of the two ranks have, without making a window
 *   passive    tells whether a computing target is served, and by which route
 *   transfers  also checks data, and measures latency and bandwidth
 */
#include "ompi/tools/orielrun/probe/probe.h"

#include <glob.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opal/mca/btl/base/base.h"
#include "opal/util/proc.h"

#include "opal/mca/common/oriel/compat/btl.h"
#include "opal/mca/common/oriel/system.h"

int my_rank(void)
{
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

void tell(const char *format, ...)
{
    char line[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    printf("probe: %s\n", line);
    fflush(stdout);
}

bool ranks_share_a_node(void)
{
    return opal_process_info.num_local_peers > 0;
}

bool is_oriel_window(MPI_Win window)
{
    MPI_Info info;
    int length = 0, has_key = 0;
    if (window == MPI_WIN_NULL) {
        return false;
    }
    MPI_Win_get_info(window, &info);
    MPI_Info_get_valuelen(info, "oriel_version", &length, &has_key);
    MPI_Info_free(&info);
    return has_key;
}

static bool has_word(const char *words, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)) != NULL; at++) {
        if ((at == words || at[-1] == ' ') && (at[length] == '\0' || at[length] == ' ')) {
            return true;
        }
    }
    return false;
}

static const char *name_of(const mca_btl_base_module_t *btl)
{
    return btl->btl_component->btl_version.mca_component_name;
}

static bool has_flags_off_node(const mca_btl_base_module_t *btl, uint32_t flags)
{
    return (btl->btl_flags & flags) == flags && !has_word("self sm smcuda vader", name_of(btl));
}

bool sends_off_node(const mca_btl_base_module_t *btl)
{
    return has_flags_off_node(btl, MCA_BTL_FLAGS_SEND);
}

bool does_rdma_off_node(const mca_btl_base_module_t *btl)
{
    return has_flags_off_node(btl, MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS);
}

static bool does_no_rdma_off_node(const mca_btl_base_module_t *btl)
{
    return !does_rdma_off_node(btl);
}

btl_names_t btl_names(bool (*filter)(const mca_btl_base_module_t *btl))
{
    btl_names_t names = {""};
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        const char *name = name_of(item->btl_module);
        size_t used = strlen(names.text);
        if ((filter == NULL || filter(item->btl_module)) && !has_word(names.text, name)) {
            snprintf(names.text + used, sizeof names.text - used, "%s%s", used > 0 ? " " : "",
                     name);
        }
    }
    return names;
}

/* Each rank speaks for itself, since they may be unable to exchange a message. */
static void probe_pair(void)
{
    int rank = my_rank(), length = 0;
    char node[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(node, &length);
    tell("node%d %s", rank, node);
    tell("shared %s", ranks_share_a_node() ? "yes" : "no");
    tell("rdma%d %s", rank, btl_names(does_rdma_off_node).text);
    tell("others%d %s", rank, btl_names(does_no_rdma_off_node).text);
    const char *selection = opal_btl_base_framework.framework_selection;
    tell("selection %s", selection != NULL ? selection : "");
    if (oriel_pin_limit() != UINT64_MAX) {
        tell("memlock%d %" PRIu64, rank, oriel_pin_limit() >> 10);
    }
    glob_t devices;
    if (glob("/sys/class/infiniband/*", 0, NULL, &devices) == 0) {
        tell("device%d yes", rank);
    }
    globfree(&devices);
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        const char *hazard = oriel_btl_hazard(item->btl_module);
        if (hazard != NULL) {
            tell("hazard-%s on %s %s", name_of(item->btl_module), node, hazard);
        }
    }
}

static void probe_with_window(const char *topic)
{
    MPI_Win window = MPI_WIN_NULL;
    long *base = NULL;
    if (MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window)
        != MPI_SUCCESS) {
        window = MPI_WIN_NULL;
    }
    if (strcmp(topic, "machine") == 0) {
        probe_machine(window);
    } else if (is_oriel_window(window)) {
        tell("selected yes");
    }
    if (window != MPI_WIN_NULL) {
        MPI_Win_free(&window);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "oriel-probe is started by orielrun --check\n");
        return EXIT_FAILURE;
    }
    const char *topic = argv[1];
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (strcmp(topic, "pair") == 0) {
        probe_pair();
    } else if (strcmp(topic, "passive") == 0 || strcmp(topic, "transfers") == 0) {
        probe_transfers(strcmp(topic, "transfers") == 0);
    } else {
        probe_with_window(topic);
    }
    MPI_Finalize();
    return EXIT_SUCCESS;
}
