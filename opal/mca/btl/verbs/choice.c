#include "opal/mca/btl/verbs/choice.h"

#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool word_is(const char *word, size_t length, const char *name)
{
    return length == strlen(name) && strncasecmp(word, name, length) == 0;
}

bool oriel_verbs_list_has(const char *list, const char *device, unsigned port)
{
    static const char separators[] = ", \t";
    if (list == NULL || list[strspn(list, separators)] == '\0') {
        return true;
    }
    char with_port[NAME_MAX];
    (void) snprintf(with_port, sizeof with_port, "%s:%u", device, port);
    while (*list != '\0') {
        size_t length = strcspn(list, separators);
        if (word_is(list, length, device) || word_is(list, length, with_port)) {
            return true;
        }
        list += length + strspn(list + length, separators);
    }
    return false;
}

static bool has_better_network(const oriel_verbs_candidate_t *a, const oriel_verbs_candidate_t *b)
{
    return a->is_infiniband != b->is_infiniband ? a->is_infiniband : a->rate > b->rate;
}

/* Nothing says where an Ethernet port leads, but a slower one is usually for management. */
static bool share_network(const oriel_verbs_candidate_t *a, const oriel_verbs_candidate_t *b)
{
    return a->is_infiniband == b->is_infiniband
           && (a->is_infiniband ? a->subnet == b->subnet : a->rate == b->rate);
}

size_t oriel_verbs_choose(const oriel_verbs_candidate_t *candidates, size_t count,
                          unsigned local_rank)
{
    const oriel_verbs_candidate_t *best = candidates;
    for (size_t i = 1; i < count; i++) {
        best = has_better_network(&candidates[i], best) ? &candidates[i] : best;
    }
    for (size_t i = 0; i < count; i++) {
        if (share_network(&candidates[i], best) && candidates[i].distance < best->distance) {
            best = &candidates[i];
        }
    }
    for (size_t i = 0;; i = i + 1 < count ? i + 1 : 0) {
        if (share_network(&candidates[i], best) && candidates[i].distance == best->distance
            && local_rank-- == 0) {
            return i;
        }
    }
}

int oriel_verbs_gid_reach(const uint8_t gid[16], bool is_version_2)
{
    struct in6_addr address;
    memcpy(&address, gid, sizeof address);
    int scope = IN6_IS_ADDR_V4MAPPED(&address) ? 2 : !IN6_IS_ADDR_LINKLOCAL(&address);
    return 3 * is_version_2 + scope;
}
