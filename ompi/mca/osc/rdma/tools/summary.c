#include "ompi/mca/osc/rdma/tools/summary.h"

#include <stdlib.h>

oriel_traffic_t oriel_row_traffic(const oriel_row_t *row)
{
    oriel_traffic_t all = {0};
    for (int route = 0; route < ORIEL_ROUTES; route++) {
        all.operations += row->stats.routes[route].operations;
        all.bytes += row->stats.routes[route].bytes;
    }
    return all;
}

/* Another thread's operation can make the profile take one on oneself for the wrong route's. */
oriel_traffic_t oriel_row_to_others(const oriel_row_t *row, oriel_route_t route)
{
    oriel_traffic_t all = row->stats.routes[route];
    oriel_traffic_t self = row->usage.self[route];
    return (oriel_traffic_t){all.operations - oriel_min(self.operations, all.operations),
                             all.bytes - oriel_min(self.bytes, all.bytes)};
}

oriel_traffic_t oriel_row_to_self(const oriel_row_t *row)
{
    oriel_traffic_t self = oriel_row_traffic(row);
    for (oriel_route_t route = 0; route < ORIEL_ROUTES; route++) {
        oriel_traffic_t others = oriel_row_to_others(row, route);
        self.operations -= others.operations;
        self.bytes -= others.bytes;
    }
    return self;
}

static void add_usage(oriel_usage_t *sum, const oriel_usage_t *part)
{
    for (int activity = 0; activity < ORIEL_ACTIVITIES; activity++) {
        sum->ns[activity] += part->ns[activity];
    }
    sum->stalled_ns += part->stalled_ns;
    sum->tiny_flushes += part->tiny_flushes;
    sum->tiny_flush_ns += part->tiny_flush_ns;
    for (int route = 0; route < ORIEL_ROUTES; route++) {
        sum->self[route].operations += part->self[route].operations;
        sum->self[route].bytes += part->self[route].bytes;
    }
}

static void fold(oriel_row_t *sum, const oriel_row_t *row)
{
    sum->windows += row->windows;
    sum->ranks = row->ranks > sum->ranks ? row->ranks : sum->ranks;
    sum->has_users_memory |= row->has_users_memory;
    sum->was_at_xpmem_limit |= row->was_at_xpmem_limit;
    sum->heap = row->heap > sum->heap ? row->heap : sum->heap;
    sum->creation.least_bytes = oriel_min(sum->creation.least_bytes, row->creation.least_bytes);
    sum->creation.most_bytes = oriel_max(sum->creation.most_bytes, row->creation.most_bytes);
    oriel_stats_add(&sum->stats, &row->stats);
    add_usage(&sum->usage, &row->usage);
}

static int size_class(const oriel_creation_t *creation)
{
    unsigned long bytes = creation->most_bytes;
    return bytes <= 1 ? (int) bytes : 65 - __builtin_clzll(bytes - 1);
}

static int by_creation(const oriel_creation_t *a, const oriel_creation_t *b)
{
    int order = strcmp(a->site, b->site);
    order = order != 0 ? order : a->flavor - b->flavor;
    return order != 0 ? order : size_class(a) - size_class(b);
}

static int by_name(const void *a, const void *b)
{
    const oriel_row_t *first = a;
    const oriel_row_t *second = b;
    int order = strncmp(first->name, second->name, MPI_MAX_OBJECT_NAME);
    return order != 0 || first->name[0] != '\0' ? order
                                                : by_creation(&first->creation, &second->creation);
}

/* An operation takes about as long as copying this many bytes. Unlike measured time, this gives the
 * same order in every run. */
static unsigned long weight_of(const oriel_row_t *row)
{
    enum { BYTES_PER_OPERATION = 1024 };
    oriel_traffic_t traffic = oriel_row_traffic(row);
    return traffic.operations * BYTES_PER_OPERATION + traffic.bytes;
}

static int busiest_first(const void *a, const void *b)
{
    unsigned long first = weight_of(a);
    unsigned long second = weight_of(b);
    return first != second ? (first < second) - (first > second) : by_name(a, b);
}

void oriel_summary_sort(oriel_summary_t *summary, size_t most)
{
    oriel_row_t *rows = summary->rows;
    size_t names = 0;
    qsort(rows, summary->count, sizeof *rows, by_name);
    for (size_t i = 0; i < summary->count; i++) {
        if (names > 0 && by_name(&rows[names - 1], &rows[i]) == 0) {
            fold(&rows[names - 1], &rows[i]);
        } else {
            rows[names++] = rows[i];
        }
    }
    qsort(rows, names, sizeof *rows, busiest_first);
    while (names > most) {
        fold(&summary->others, &rows[--names]);
    }
    summary->count = names;
}

void oriel_summary_add(oriel_summary_t *summary, const oriel_row_t *row)
{
    if (summary->count == sizeof summary->rows / sizeof *row) {
        oriel_summary_sort(summary, ORIEL_SUMMARY_NAMES);
    }
    summary->rows[summary->count++] = *row;
}

void oriel_summary_close(oriel_summary_t *summary, int rank, unsigned long run_ns)
{
    oriel_usage_t all = summary->others.usage;
    for (size_t i = 0; i < summary->count; i++) {
        add_usage(&all, &summary->rows[i].usage);
    }
    summary->reporters = 1;
    summary->run_ns = oriel_max(run_ns, 1);
    for (int activity = 0; activity < ORIEL_ACTIVITIES; activity++) {
        double share = (double) all.ns[activity] / (double) summary->run_ns;
        summary->spreads[activity] = (oriel_spread_t){all.ns[activity], share, share, rank};
    }
}

static void merge_spread(oriel_spread_t *sum, const oriel_spread_t *part)
{
    sum->ns += part->ns;
    sum->least = part->least < sum->least ? part->least : sum->least;
    if (part->most > sum->most) {
        sum->most = part->most;
        sum->rank_with_most = part->rank_with_most;
    }
}

void oriel_summary_merge(oriel_summary_t *summary, const oriel_summary_t *part)
{
    summary->reporters += part->reporters;
    summary->run_ns += part->run_ns;
    for (int activity = 0; activity < ORIEL_ACTIVITIES; activity++) {
        merge_spread(&summary->spreads[activity], &part->spreads[activity]);
    }
    fold(&summary->others, &part->others);
    for (size_t i = 0; i < part->count; i++) {
        oriel_summary_add(summary, &part->rows[i]);
    }
}
