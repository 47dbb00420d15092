#include "ompi/mca/osc/rdma/tools/finding.h"

#include "ompi_config.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/win/win.h"

#include "ompi/mca/osc/rdma/base/error.h"
#include "ompi/mca/osc/rdma/tools/call_site.h"

enum { MOST_OF_A_KIND = 32, SITE_BYTES = 512 };

static const struct {
    const char *title;
    const char *calls[2]; /* what happened at each site */
    bool is_allowed;      /* a correct program may have it */
} kinds[ORIEL_FINDING_KINDS] = {
    [ORIEL_FREED_WHILE_ATTACHED] = {"memory freed while still attached", {"attached", "freed"}},
    [ORIEL_FREED_UNDER_WINDOW] = {"memory freed before its window", {"created", "freed"}},
    [ORIEL_NEVER_DETACHED] = {"region never detached", {"attached"}, true},
    [ORIEL_BUFFER_CHANGED] = {"origin buffer changed before its operation completed",
                              {"issued", "noticed"}},
    [ORIEL_LOCK_NOT_GRANTED] = {"possible deadlock", {"last lock taken", "waiting"}, true},
};

typedef struct {
    oriel_finding_t finding;
    unsigned long repeats;
} shown_t;

/* Guards the next two. Nothing is freed under it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static shown_t shown[ORIEL_FINDING_KINDS][MOST_OF_A_KIND];
static unsigned long distinct[ORIEL_FINDING_KINDS];

/* The process that broke a rule, or 0. A forked child inherits it, and is not to blame. */
static _Atomic pid_t culprit;

oriel_finding_t oriel_finding(oriel_finding_kind_t kind, const ompi_win_t *win,
                              const void *earlier_site, const void *later_site)
{
    bool is_named = win->w_name[0] != '\0';
    oriel_quoted_t name = is_named ? oriel_quote(win->w_name) : (oriel_quoted_t){"(unnamed)"};
    return (oriel_finding_t){.kind = kind,
                             .window = name,
                             .rank = win->w_group->grp_my_rank,
                             .sites = {earlier_site, later_site}};
}

/* In one write, so that no other rank's output lands inside it. */
static void print(const oriel_finding_t *finding, const char *detail)
{
    char world[48] = "";
    if ((unsigned) finding->rank != OPAL_PROC_MY_NAME.vpid) {
        (void) snprintf(world, sizeof world, " (%u in MPI_COMM_WORLD)", OPAL_PROC_MY_NAME.vpid);
    }
    char text[sizeof finding->window + ORIEL_DETAIL_BYTES + 3 * (size_t) SITE_BYTES];
    size_t length = (size_t) snprintf(
        text, sizeof text, "Oriel audit: %s: window %s, rank %d%s: %s\n",
        kinds[finding->kind].title, finding->window.text, finding->rank, world, detail);
    for (int i = 0; i < 2; i++) {
        if (finding->sites[i] != NULL) {
            char site[SITE_BYTES];
            oriel_call_site_describe(finding->sites[i], site, sizeof site);
            length += (size_t) snprintf(text + length, sizeof text - length, "    %s at %s\n",
                                        kinds[finding->kind].calls[i], site);
        }
    }
    while (write(STDERR_FILENO, text, length) < 0 && errno == EINTR) {
    }
}

static bool is_repeat(const oriel_finding_t *a, const oriel_finding_t *b)
{
    return a->sites[0] == b->sites[0] && a->sites[1] == b->sites[1]
           && strcmp(a->window.text, b->window.text) == 0;
}

/* Its place among the distinct findings of its kind, from 1; or 0 for a repeat. */
static unsigned long count(const oriel_finding_t *finding)
{
    shown_t *of_kind = shown[finding->kind];
    for (uint64_t i = 0; i < oriel_min(distinct[finding->kind], MOST_OF_A_KIND); i++) {
        if (is_repeat(finding, &of_kind[i].finding)) {
            of_kind[i].repeats++;
            return 0;
        }
    }
    unsigned long place = ++distinct[finding->kind];
    if (place <= MOST_OF_A_KIND) {
        of_kind[place - 1] = (shown_t){.finding = *finding};
    }
    return place;
}

void oriel_finding_report(const oriel_finding_t *finding, const char *format, ...)
{
    int saved_errno = errno;
    if (!kinds[finding->kind].is_allowed) {
        culprit = getpid();
    }
    pthread_mutex_lock(&lock);
    unsigned long place = count(finding);
    pthread_mutex_unlock(&lock);
    if (place == MOST_OF_A_KIND + 1) {
        print(finding, "further findings of this kind are not shown");
    } else if (place != 0 && place <= MOST_OF_A_KIND) {
        char detail[ORIEL_DETAIL_BYTES];
        va_list arguments;
        va_start(arguments, format);
        (void) vsnprintf(detail, sizeof detail, format, arguments);
        va_end(arguments);
        print(finding, detail);
    }
    errno = saved_errno;
}

/* No window is left, so nothing is reported meanwhile. */
void oriel_findings_finalize(void)
{
    for (int kind = 0; kind < ORIEL_FINDING_KINDS; kind++) {
        for (uint64_t i = 0; i < oriel_min(distinct[kind], MOST_OF_A_KIND); i++) {
            if (shown[kind][i].repeats != 0) {
                char detail[32];
                (void) snprintf(detail, sizeof detail, "and %lu more", shown[kind][i].repeats);
                print(&shown[kind][i].finding, detail);
            }
        }
        distinct[kind] = 0;
    }
}

/* glibc lets a handler call exit, and goes on with the other handlers and the new status. _exit
 * would lose what they flush, such as Fortran's units. */
static void replace_status(int status, void *context)
{
    (void) context;
    if (status == EXIT_SUCCESS && culprit == getpid()) {
        (void) fprintf(stderr,
                       "Oriel audit: rank %u exits with status 1 because of its findings "
                       "(osc_rdma_audit_fail).\n",
                       (unsigned) (uintptr_t) context);
        exit(EXIT_FAILURE);
    }
}

void oriel_findings_fail_at_exit(void)
{
    /* The host has forgotten the rank by then. */
    if (on_exit(replace_status, (void *) (uintptr_t) OPAL_PROC_MY_NAME.vpid) != 0) {
        oriel_abort("there is no memory for osc_rdma_audit");
    }
}

void *oriel_audit_allocate(uint64_t bytes)
{
    void *memory = calloc(1, bytes);
    if (memory == NULL) {
        oriel_abort("there is no memory for osc_rdma_audit");
    }
    return memory;
}
