#include "opal/mca/btl/ucp/selection.h"

#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Over the other transports UCX emulates puts and gets. */
#define RDMA_TRANSPORTS "rc_verbs,rc_mlx5,dc_mlx5"
#define PINNING_TRANSPORTS RDMA_TRANSPORTS ",ud_verbs,ud_mlx5,srd"
#define NETWORK_TRANSPORTS PINNING_TRANSPORTS ",tcp,self"

static bool list_has(const char *list, const char *name)
{
    while (*list != '\0') {
        size_t length = strcspn(list, ",");
        if (length == strlen(name) && strncmp(list, name, length) == 0) {
            return true;
        }
        list += length + (list[length] == ',');
    }
    return false;
}

bool oriel_ucp_is_named(const char *selection)
{
    return selection != NULL && selection[0] != '^' && list_has(selection, "ucp");
}

bool oriel_ucp_is_local_btl(const char *name)
{
    return list_has("self,sm,smcuda,vader", name);
}

bool oriel_ucp_has_device(const char *directory)
{
    DIR *devices = opendir(directory);
    if (devices == NULL) {
        return false;
    }
    const struct dirent *entry = readdir(devices);
    while (entry != NULL && entry->d_name[0] == '.') {
        entry = readdir(devices);
    }
    bool found = entry != NULL;
    closedir(devices);
    return found;
}

static void add_to_list(oriel_ucp_transports_t *transports, const char *name, bool is_auxiliary)
{
    char entry[32];
    (void) snprintf(entry, sizeof entry, "%s%s", name, is_auxiliary ? ":aux" : "");
    size_t used = strlen(transports->list);
    if (!list_has(transports->list, entry)) {
        (void) snprintf(transports->list + used, sizeof transports->list - used, "%s%s",
                        used > 0 ? "," : "", entry);
    }
}

/* A line reads "#  resource 2 :  md 1  dev 2  flags a- ud_verbs/mlx5_0:1", where "a" marks a
 * transport that may serve only to set up connections. */
oriel_ucp_transports_t oriel_ucp_read_transports(const char *context_info)
{
    oriel_ucp_transports_t transports = {0};
    uint64_t pinning_mds = 0; /* UCP too keeps them in 64 bits */
    for (const char *at = context_info; (at = strstr(at, " resource ")) != NULL; at++) {
        char md[8], flags[4], name[16];
        if (sscanf(at, " resource %*s : md %7s dev %*s flags %3s %15[^/]", md, flags, name) != 3
            || !list_has(NETWORK_TRANSPORTS, name)) {
            continue;
        }
        add_to_list(&transports, name, flags[0] == 'a');
        transports.has_tcp |= strcmp(name, "tcp") == 0;
        transports.has_rdma |= list_has(RDMA_TRANSPORTS, name);
        if (list_has(PINNING_TRANSPORTS, name)) {
            transports.pinning_ifaces++;
            pinning_mds |= UINT64_C(1) << strtoul(md, NULL, 10) % 64;
        }
    }
    transports.pinning_mds = (unsigned) __builtin_popcountll(pinning_mds);
    return transports;
}

/* The line reads "#  atomics: 2:rc_mlx5/mlx5_0:1, 3:dc_mlx5/mlx5_0:1". All are of one device, or
 * else they are transports that use the processor. */
bool oriel_ucp_has_device_atomics(const char *worker_info)
{
    const char *line = strstr(worker_info, " atomics: ");
    char name[16];
    return line != NULL && sscanf(line, " atomics: %*[0-9]:%15[^/]", name) == 1
           && list_has(RDMA_TRANSPORTS, name);
}
