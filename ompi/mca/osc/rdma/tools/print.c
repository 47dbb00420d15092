#include "ompi/mca/osc/rdma/tools/print.h"

#include <math.h>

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

static const struct {
    const char *key, *text;
} activity_names[ORIEL_ACTIVITIES] = {
    [ORIEL_OPERATING] = {"operations", "in one-sided operations"},
    [ORIEL_SYNCHRONIZING] = {"synchronization", "waiting in synchronization"},
    [ORIEL_MANAGING] = {"management", "making and freeing windows, attaching and detaching"},
};

static const char *const flavor_names[] = {
    [MPI_WIN_FLAVOR_CREATE] = "MPI_Win_create",
    [MPI_WIN_FLAVOR_ALLOCATE] = "MPI_Win_allocate",
    [MPI_WIN_FLAVOR_DYNAMIC] = "MPI_Win_create_dynamic",
    [MPI_WIN_FLAVOR_SHARED] = "MPI_Win_allocate_shared",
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

/* The program's locale must not choose the decimal point. */
static void print_decimal(FILE *out, double value, int places)
{
    unsigned long scale = 1;
    for (int place = 0; place < places; place++) {
        scale *= 10;
    }
    unsigned long scaled = (unsigned long) lround(value * (double) scale);
    PRINT("%lu.%0*lu", scaled / scale, places, scaled % scale);
}

static double share_of_run(unsigned long ns, const oriel_summary_t *summary)
{
    return (double) ns / (double) summary->run_ns;
}

static double mean_seconds(unsigned long ns, const oriel_summary_t *summary)
{
    return (double) ns / 1e9 / summary->reporters;
}

static void print_percent(FILE *out, const char *before, double share)
{
    PRINT("%s", before);
    print_decimal(out, 100 * share, 1);
    PRINT("%%");
}

static void print_text_times(FILE *out, const oriel_summary_t *summary)
{
    PRINT("  time from MPI_Init to MPI_Finalize: ");
    print_decimal(out, mean_seconds(summary->run_ns, summary), 3);
    PRINT(" s\n");
    for (int activity = 0; activity < ORIEL_ACTIVITIES; activity++) {
        const oriel_spread_t *spread = &summary->spreads[activity];
        print_percent(out, "    ", share_of_run(spread->ns, summary));
        PRINT(" %s", activity_names[activity].text);
        if (summary->reporters > 1) {
            print_percent(out, " (from ", spread->least);
            print_percent(out, " to ", spread->most);
            PRINT(" on rank %d)", spread->rank_with_most);
        }
        PRINT("\n");
    }
}

static void print_text_creation(FILE *out, const oriel_creation_t *creation)
{
    PRINT("%s", flavor_names[creation->flavor]);
    if (creation->flavor != MPI_WIN_FLAVOR_DYNAMIC) {
        PRINT(" of ");
        print_size(out, creation->least_bytes);
    }
    if (creation->most_bytes != creation->least_bytes) {
        PRINT(" to ");
        print_size(out, creation->most_bytes);
    }
    PRINT(" at %s", creation->site);
}

static void print_text_routes(FILE *out, const oriel_row_t *row)
{
    unsigned long all = oriel_row_traffic(row).bytes;
    const char *before = "; bytes: ";
    for (int route = 0; route <= ORIEL_ROUTES; route++) {
        bool is_self = route == ORIEL_ROUTES;
        unsigned long bytes =
            (is_self ? oriel_row_to_self(row) : oriel_row_to_others(row, route)).bytes;
        unsigned share = oriel_percent(bytes, all);
        if (bytes != 0) {
            PRINT("%s%s%u%% %s", before, share == 0 ? "<" : "", share == 0 ? 1 : share,
                  is_self ? "on oneself" : route_names[route]);
            before = ", ";
        }
    }
    if (row->stats.events[ORIEL_EMULATED_OPERATIONS] != 0) {
        PRINT("; RDMA is emulated, so it needs its target in MPI");
    }
}

static void print_text_row(FILE *out, const oriel_summary_t *summary, const oriel_row_t *row)
{
    oriel_traffic_t all = oriel_row_traffic(row);
    unsigned long ns = 0;
    for (int activity = 0; activity < ORIEL_ACTIVITIES; activity++) {
        ns += row->usage.ns[activity];
    }
    oriel_quoted_t name = oriel_quote(row->name);
    PRINT("  ");
    if (row == &summary->others) {
        PRINT("all others");
    } else if (row->name[0] != '\0') {
        PRINT("%s", name.text);
    } else {
        print_text_creation(out, &row->creation);
    }
    if (row->windows > 1) {
        PRINT(" (%lu windows)", row->windows);
    }
    PRINT(": %lu operation%s, ", all.operations, plural(all.operations));
    print_size(out, all.bytes);
    print_percent(out, ", ", share_of_run(ns, summary));
    PRINT(" of the time");
    print_text_routes(out, row);
    unsigned long peak = row->stats.regions.peak;
    if (peak != 0) {
        PRINT("; up to %lu region%s on a rank", peak, plural(peak));
    }
    PRINT("\n");
    oriel_advice_t advice = oriel_advise(row, summary->run_ns);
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
    if (summary->count > 0) {
        print_text_times(out, summary);
    }
    for (size_t i = 0; i < summary->count; i++) {
        print_text_row(out, summary, &summary->rows[i]);
    }
    if (summary->others.ranks != 0) {
        print_text_row(out, summary, &summary->others);
    }
}

static void print_json_traffic(FILE *out, oriel_traffic_t traffic)
{
    PRINT("\"operations\": %lu, \"bytes\": %lu", traffic.operations, traffic.bytes);
}

static void print_json_number(FILE *out, const char *before, const char *key, double value)
{
    PRINT("%s\"%s\": ", before, key);
    print_decimal(out, value, 6);
}

static void print_json_times(FILE *out, const oriel_summary_t *summary)
{
    print_json_number(out, "  ", "seconds", mean_seconds(summary->run_ns, summary));
    PRINT(",\n  \"time_shares\": {");
    for (int activity = 0; activity < ORIEL_ACTIVITIES; activity++) {
        const oriel_spread_t *spread = &summary->spreads[activity];
        PRINT("%s\n    \"%s\": ", activity > 0 ? "," : "", activity_names[activity].key);
        print_json_number(out, "{", "mean", share_of_run(spread->ns, summary));
        print_json_number(out, ", ", "least", spread->least);
        print_json_number(out, ", ", "most", spread->most);
        PRINT(", \"rank_with_most\": %d}", spread->rank_with_most);
    }
    PRINT("},\n");
}

static void print_json_creation(FILE *out, const oriel_creation_t *creation)
{
    PRINT("{\"call\": \"%s\", \"least_bytes\": %lu, \"most_bytes\": %lu, \"site\": \"",
          flavor_names[creation->flavor], creation->least_bytes, creation->most_bytes);
    for (const char *next = creation->site; *next != '\0'; next++) {
        PRINT("%s%c", *next == '"' || *next == '\\' ? "\\" : "", *next);
    }
    PRINT("\"}");
}

static void print_json_profile(FILE *out, const oriel_summary_t *summary, const oriel_row_t *row)
{
    PRINT(",\n     \"creation\": ");
    if (row != &summary->others && row->name[0] == '\0') {
        print_json_creation(out, &row->creation);
    } else {
        PRINT("null");
    }
    PRINT(",\n     \"self\": {");
    print_json_traffic(out, oriel_row_to_self(row));
    PRINT("}, \"tiny_flushes\": %lu, \"time_shares\": ", row->usage.tiny_flushes);
    for (int activity = 0; activity < ORIEL_ACTIVITIES; activity++) {
        print_json_number(out, activity > 0 ? ", " : "{", activity_names[activity].key,
                          share_of_run(row->usage.ns[activity], summary));
    }
    PRINT("}");
}

static void print_json_row(FILE *out, const oriel_summary_t *summary, const oriel_row_t *row)
{
    oriel_quoted_t quoted = oriel_quote(row->name);
    const char *name = row != &summary->others ? quoted.text : "null";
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
    print_json_profile(out, summary, row);
    PRINT(",\n     \"advice\": [");
    oriel_advice_t advice = oriel_advise(row, summary->run_ns);
    for (int i = 0; i < advice.count; i++) {
        PRINT("%s\"%s\"", i > 0 ? ", " : "", advice.lines[i]);
    }
    PRINT("]}");
}

void oriel_print_json(FILE *out, oriel_job_t job, oriel_summary_t *summary)
{
    oriel_summary_sort(summary, ORIEL_SUMMARY_NAMES);
    PRINT("{\n  \"oriel\": \"%s\", \"ranks\": %d, \"spawned\": %s, \"window_count\": %lu,\n",
          ORIEL_VERSION, job.ranks, job.spawned ? "true" : "false", all_windows(summary));
    print_json_times(out, summary);
    PRINT("  \"windows\": [");
    for (size_t i = 0; i < summary->count; i++) {
        PRINT("%s\n    ", i > 0 ? "," : "");
        print_json_row(out, summary, &summary->rows[i]);
    }
    PRINT("\n  ],\n  \"others\": ");
    if (summary->others.ranks != 0) {
        print_json_row(out, summary, &summary->others);
    } else {
        PRINT("null");
    }
    PRINT("\n}\n");
}
