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

static void fold(oriel_row_t *sum, const oriel_row_t *row)
{
    sum->windows += row->windows;
    sum->ranks = row->ranks > sum->ranks ? row->ranks : sum->ranks;
    sum->has_users_memory |= row->has_users_memory;
    sum->heap = row->heap > sum->heap ? row->heap : sum->heap;
    oriel_stats_add(&sum->stats, &row->stats);
}

static int by_name(const void *a, const void *b)
{
    return strncmp(((const oriel_row_t *) a)->name, ((const oriel_row_t *) b)->name,
                   MPI_MAX_OBJECT_NAME);
}

/* A stand-in for time: an operation takes about as long as copying this many bytes. */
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

void oriel_summary_merge(oriel_summary_t *summary, const oriel_summary_t *part)
{
    summary->reporters += part->reporters;
    fold(&summary->others, &part->others);
    for (size_t i = 0; i < part->count; i++) {
        oriel_summary_add(summary, &part->rows[i]);
    }
}
