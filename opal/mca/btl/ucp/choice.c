#include "opal/mca/btl/ucp/choice.h"

#include <dirent.h>
#include <string.h>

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

bool oriel_ucp_is_rival(oriel_ucp_other_t other)
{
    return other.is_one_sided && !list_has("self,sm,smcuda,vader", other.name);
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

/* A resource's line ends in " TRANSPORT/DEVICE". Over the datagram transports UCX emulates RMA. */
bool oriel_ucp_lists_rdma(const char *context_info)
{
    static const char *const transports[] = {" rc_verbs/", " rc_mlx5/", " dc_mlx5/"};
    for (size_t i = 0; i < sizeof transports / sizeof *transports; i++) {
        if (strstr(context_info, transports[i]) != NULL) {
            return true;
        }
    }
    return false;
}

bool oriel_ucp_lists_tcp(const char *context_info)
{
    return strstr(context_info, " tcp/") != NULL;
}
