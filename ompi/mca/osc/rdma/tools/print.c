#include "ompi/mca/osc/rdma/tools/print.h"

#include "ompi/mca/osc/rdma/tools/advice.h"
#include "ompi/mca/osc/rdma/tools/quote.h"

#define PRINT(...) ((void) fprintf(out, __VA_ARGS__)) /* the caller looks at ferror */

enum { TEXT_ROWS = 10 };

static const char *const route_names[ORIEL_ROUTES] = {
    [ORIEL_ROUTE_DIRECT] = "direct",
    [ORIEL_ROUTE_MAILBOX] = "mailbox",
    [ORIEL_ROUTE_MESSAGE] = "message",
    [ORIEL_ROUTE_RDMA] = "rdma",
};

static const char *const event_names[ORIEL_REPORTED_EVENTS] = {
    [ORIEL_CLAIM_BACKS] = "claim_backs",         [ORIEL_TABLE_LOOKUPS] = "table_lookups",
    [ORIEL_TABLE_MISSES] = "table_misses",       [ORIEL_GENERATION_CHANGES] = "epoch_changes",
    [ORIEL_LOCKED_ELEMENTS] = "locked_elements", [ORIEL_PUT_RETRIES] = "put_retries",
    [ORIEL_GET_RETRIES] = "get_retries",
};

static unsigned long all_windows(const oriel_summary_t *summary)
{
    unsigned long windows = summary->others.windows;
    for (size_t i = 0; i < summary->count; i++) {
        windows += summary->rows[i].windows;
    }
    return windows;
}

/* Names are local, so the rank that counts a window may know it by another. */
static unsigned long windows_of(const oriel_row_t *row)
{
    return row->windows != 0 ? row->windows : 1;
}

static const char *plural(unsigned long count)
{
    return count == 1 ? "" : "s";
}

static void print_size(FILE *out, unsigned long bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    enum { FIVE_DIGITS = 10000 };
    size_t unit = 0;
    for (; bytes >= FIVE_DIGITS && unit + 1 < sizeof units / sizeof *units; unit++) {
        bytes = (bytes + 512) / 1024;
    }
    PRINT("%lu %s", bytes, units[unit]);
}

static void print_text_row(FILE *out, const char *label, const oriel_row_t *row)
{
    oriel_traffic_t all = oriel_row_traffic(row);
    PRINT("  %s", label);
    if (row->windows > 1) {
        PRINT(" (%lu windows)", row->windows);
    }
    PRINT(": %lu operation%s, ", all.operations, plural(all.operations));
    print_size(out, all.bytes);
    for (int route = 0; route < ORIEL_ROUTES; route++) {
        unsigned long bytes = row->stats.routes[route].bytes;
        unsigned share = oriel_percent(bytes, all.bytes);
        if (bytes != 0) {
            PRINT(", %s%u%% %s", share == 0 ? "<" : "", share == 0 ? 1 : share, route_names[route]);
        }
    }
    unsigned long peak = row->stats.regions.peak;
    if (peak != 0) {
        PRINT("; up to %lu region%s on a rank", peak, plural(peak));
    }
    PRINT("\n");
    oriel_advice_t advice = oriel_advise(row);
    for (int i = 0; i < advice.count; i++) {
        PRINT("    %s\n", advice.lines[i]);
    }
}

void oriel_print_text(FILE *out, oriel_job_t job, oriel_summary_t *summary)
{
    oriel_summary_sort(summary, TEXT_ROWS);
    unsigned long windows = all_windows(summary);
    PRINT("Oriel report%s: %d rank%s, %lu window%s\n", job.spawned ? " of a spawned job" : "",
          job.ranks, plural((unsigned long) job.ranks), windows, plural(windows));
    for (size_t i = 0; i < summary->count; i++) {
        const oriel_row_t *row = &summary->rows[i];
        oriel_quoted_t name = oriel_quote(row->name);
        print_text_row(out, row->name[0] != '\0' ? name.text : "unnamed", row);
    }
    if (summary->others.ranks != 0) {
        print_text_row(out, "all others", &summary->others);
    }
}

static void print_json_traffic(FILE *out, oriel_traffic_t traffic)
{
    PRINT("\"operations\": %lu, \"bytes\": %lu", traffic.operations, traffic.bytes);
}

static void print_json_row(FILE *out, const char *name, const oriel_row_t *row)
{
    PRINT("{\"name\": %s, \"count\": %lu, \"ranks\": %d, ", name, windows_of(row), row->ranks);
    print_json_traffic(out, oriel_row_traffic(row));
    PRINT(",\n     \"routes\": {");
    for (int route = 0; route < ORIEL_ROUTES; route++) {
        PRINT("%s\"%s\": {", route > 0 ? ", " : "", route_names[route]);
        print_json_traffic(out, row->stats.routes[route]);
        PRINT("}");
    }
    PRINT("},\n     \"regions_peak\": %lu", row->stats.regions.peak);
    for (int event = 0; event < ORIEL_REPORTED_EVENTS; event++) {
        PRINT(", \"%s\": %lu", event_names[event], row->stats.events[event]);
    }
    PRINT(",\n     \"advice\": [");
    oriel_advice_t advice = oriel_advise(row);
    for (int i = 0; i < advice.count; i++) {
        PRINT("%s\"%s\"", i > 0 ? ", " : "", advice.lines[i]);
    }
    PRINT("]}");
}

void oriel_print_json(FILE *out, oriel_job_t job, oriel_summary_t *summary)
{
    oriel_summary_sort(summary, ORIEL_SUMMARY_NAMES);
    PRINT("{\n  \"oriel\": \"%s\", \"ranks\": %d, \"spawned\": %s, \"window_count\": %lu,\n"
          "  \"windows\": [",
          ORIEL_VERSION, job.ranks, job.spawned ? "true" : "false", all_windows(summary));
    for (size_t i = 0; i < summary->count; i++) {
        oriel_quoted_t name = oriel_quote(summary->rows[i].name);
        PRINT("%s\n    ", i > 0 ? "," : "");
        print_json_row(out, name.text, &summary->rows[i]);
    }
    PRINT("\n  ],\n  \"others\": ");
    if (summary->others.ranks != 0) {
        print_json_row(out, "null", &summary->others);
    } else {
        PRINT("null");
    }
    PRINT("\n}\n");
}
