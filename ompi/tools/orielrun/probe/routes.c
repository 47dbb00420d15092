/* How one rank can reach another. */
#include "ompi_config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "opal/mca/base/mca_base_var.h"
#include "opal/mca/btl/base/base.h"

#include "ompi/tools/orielrun/probe/finding.h"
#include "ompi/tools/orielrun/probe/probes.h"

static bool is_turned_off(const char *parameter)
{
    int index = 0;
    const bool *value = NULL;
    return mca_base_var_find_by_name(parameter, &index) == OPAL_SUCCESS
           && mca_base_var_get_value(index, &value, NULL, NULL) == OPAL_SUCCESS && value != NULL
           && !*value;
}

static bool ranks_share_a_node(void)
{
    MPI_Comm node;
    int size = 0;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    MPI_Comm_free(&node);
    return size > 1;
}

static void probe_direct(MPI_Win window)
{
    MPI_Aint size = 0;
    int unit = 0;
    void *base = NULL;
    MPI_Win_shared_query(window, 1, &size, &unit, (void *) &base);
    if (size > 0) {
        found("direct", "ranks on a node map each other's MPI_Alloc_mem and allocated windows");
    } else {
        missing(
            "direct",
            "leave mpool, mpool_oriel_enable and osc_rdma_link unset; run a node's ranks as one "
            "user, and in containers let them share /dev/shm or the network namespace",
            "ranks on a node cannot map each other's memory");
    }
}

static const char *cma_remedy(void)
{
    return number_in_file("/proc/sys/kernel/yama/ptrace_scope", "") > 0
               ? "sysctl kernel.yama.ptrace_scope=0; in a container, also allow process_vm_readv "
                 "and process_vm_writev"
               : "allow process_vm_readv and process_vm_writev (Docker: --cap-add SYS_PTRACE)";
}

/* Between two ranks, since Yama treats a child differently, and Open MPI asks it for leave. */
static void probe_cma(void)
{
    struct {
        pid_t process;
        void *address;
    } peer = {getpid(), &peer};
    MPI_Bcast(&peer, sizeof peer, MPI_BYTE, 1, MPI_COMM_WORLD);
    pid_t copy = 0;
    struct iovec here = {&copy, sizeof copy}, there = {peer.address, sizeof copy};
    bool works = process_vm_readv(peer.process, &here, 1, &there, 1, 0) > 0 && copy == peer.process
                 && process_vm_writev(peer.process, &here, 1, &there, 1, 0) > 0;
    const char *cause = strerror(errno);
    MPI_Barrier(MPI_COMM_WORLD);

    const char *cost = "other memory on a node is reached only while its owner is in MPI";
    if (!works) {
        missing("CMA", cma_remedy(), "%s: %s", cause, cost);
    } else if (is_turned_off("osc_rdma_cma")) {
        missing("CMA", "--mca osc_rdma_cma 1", "turned off: %s", cost);
    } else {
        found("CMA", "other memory on a node is reached without its owner's help");
    }
}

void probe_node_routes(MPI_Win window)
{
    if (ranks_share_a_node()) {
        probe_direct(window);
        probe_cma();
    } else {
        missing("direct, CMA", "give a host two slots: --host NAME:2",
                "not tried, since the two ranks are on different nodes");
    }
}

static bool is_in_list(const char *list, const char *name)
{
    char word[MCA_BASE_MAX_COMPONENT_NAME_LEN + 3];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(list, word) != NULL;
}

void probe_btls(void)
{
    char names[512] = " ";
    bool sends_off_node = false;
    mca_btl_base_selected_module_t *item = NULL;
    OPAL_LIST_FOREACH(item, &mca_btl_base_modules_initialized, mca_btl_base_selected_module_t)
    {
        const char *name = item->btl_component->btl_version.mca_component_name;
        size_t used = strlen(names);
        if (!is_in_list(names, name)) {
            snprintf(names + used, sizeof names - used, "%s ", name);
        }
        sends_off_node |= !is_in_list(" self sm smcuda vader ", name)
                          && (item->btl_module->btl_flags & MCA_BTL_FLAGS_SEND) != 0;
    }
    names[strlen(names) - 1] = '\0';
    if (sends_off_node) {
        found("messages", "other nodes can be reached; the BTLs are%s", names);
    } else {
        missing("messages", "have tcp in --mca btl, and an interface for it other than loopback",
                "no other node can be reached; the BTLs are%s", names);
    }
}

static void put_to_other_rank(MPI_Win window)
{
    int rank = 0;
    long value = 1;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Win_lock(MPI_LOCK_SHARED, 1 - rank, 0, window);
    MPI_Put(&value, 1, MPI_LONG, 1 - rank, 0, 1, MPI_LONG, window);
    MPI_Win_unlock(1 - rank, window);
    MPI_Barrier(MPI_COMM_WORLD);
}

bool put_takes_the_nic(MPI_Win window)
{
    unsigned long before = 0, after = 0;
    int provided = 0, index = 0, count = 0;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle handle;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    if (MPI_T_pvar_get_index("osc_rdma_nic_operations", MPI_T_PVAR_CLASS_COUNTER, &index)
            == MPI_SUCCESS
        && MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count) == MPI_SUCCESS) {
        MPI_T_pvar_read(session, handle, &before);
        put_to_other_rank(window);
        MPI_T_pvar_read(session, handle, &after);
        MPI_T_pvar_handle_free(session, &handle);
    }
    MPI_T_pvar_session_free(&session);
    MPI_T_finalize();
    return after > before;
}
