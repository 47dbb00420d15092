/* The monitor that rests on the kernel's userfaultfd events, which a thread of its own reads.
 *
 * Mappings are registered for write protection, but no page is ever protected: so no fault comes
 * here, only the events. The kernel holds a releasing thread until its event has been read, perhaps
 * inside malloc's lock, so the reader never allocates.
 *
 * Reports lag in two ways, and catch_up waits out both. An unmapped address can be mapped anew by a
 * third thread before the event is read; all that time the kernel answers requests with EAGAIN.
 * And the releasing thread goes on as soon as it is read; all that time `reading_lock` is held.
 */
#include "opal/mca/rcache/oriel/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef UFFD_USER_MODE_ONLY
#define UFFD_USER_MODE_ONLY 1
#endif
#ifndef UFFD_FEATURE_WP_ASYNC
#define UFFD_FEATURE_WP_ASYNC (1 << 15)
#endif

/* Constant between start and stop. */
static int events = -1, stop_signal = -1;
static pthread_t reader;
static void (*report_release)(oriel_span_t);

/* Held from before an event is read until it has been reported. Also guards `last_watched`, which
 * only saves reading the list of mappings again. Taken before the caches' spin locks. */
static pthread_mutex_t reading_lock = PTHREAD_MUTEX_INITIALIZER;
static oriel_span_t last_watched;

static int open_with(uint64_t features)
{
    /* The first form needs no privilege, but Linux 5.11. */
    int fd = (int) syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY);
    if (fd < 0) {
        fd = (int) syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
    }
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    if (fd >= 0
        && (ioctl(fd, UFFDIO_API, &api) != 0 || !(api.features & UFFD_FEATURE_PAGEFAULT_FLAG_WP))) {
        close(fd);
        return -1;
    }
    return fd;
}

static void read_events(void)
{
    struct uffd_msg message;
    pthread_mutex_lock(&reading_lock);
    while (read(events, &message, sizeof message) == (ssize_t) sizeof message) {
        last_watched = (oriel_span_t){0};
        if (message.event == UFFD_EVENT_REMAP) {
            uintptr_t from = message.arg.remap.from;
            report_release((oriel_span_t){from, from + message.arg.remap.len});
        } else {
            report_release((oriel_span_t){message.arg.remove.start, message.arg.remove.end});
        }
    }
    pthread_mutex_unlock(&reading_lock);
}

static void *run_reader(void *unused)
{
    struct pollfd sources[] = {{.fd = events, .events = POLLIN},
                               {.fd = stop_signal, .events = POLLIN}};
    while (sources[1].revents == 0) {
        if (poll(sources, 2, -1) > 0) {
            read_events();
        }
    }
    /* Here, because an ending thread releases its stack, which may be watched. */
    close(events);
    return unused;
}

/* A signal handler that freed memory on the reader would wait for itself. */
static bool start_reader(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&reader, NULL, run_reader, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error == 0;
}

static bool start(void (*report)(oriel_span_t))
{
    uint64_t needed =
        UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMOVE | UFFD_FEATURE_EVENT_REMAP;
    /* With this feature, from Linux 6.7, mappings of files can be watched too. */
    events = open_with(needed | UFFD_FEATURE_WP_ASYNC);
    if (events < 0) {
        events = open_with(needed);
    }
    if (events < 0) {
        return false;
    }
    report_release = report;
    last_watched = (oriel_span_t){0};
    stop_signal = eventfd(0, EFD_CLOEXEC);
    if (stop_signal < 0) {
        goto close_events;
    }
    if (!start_reader()) {
        goto close_stop_signal;
    }
    return true;

close_stop_signal:
    close(stop_signal);
close_events:
    close(events);
    return false;
}

/* The whole mappings that hold `pages`. Watching less would split them, which makes the program's
 * mremap fail and uses up vm.max_map_count. The kernel sends no event for shmdt. */
static bool find_mappings(oriel_span_t pages, oriel_span_t *mappings)
{
    FILE *list = fopen("/proc/self/maps", "re");
    if (list == NULL) {
        return false;
    }
    char *line = NULL;
    size_t capacity = 0;
    uintptr_t reached = pages.start;
    *mappings = pages;
    while (reached < pages.end && getline(&line, &capacity, list) > 0) {
        char *rest;
        oriel_span_t mapping = {.start = strtoull(line, &rest, 16)};
        mapping.end = strtoull(rest + 1, &rest, 16);
        if (mapping.end <= reached) {
            continue;
        }
        if (mapping.start > reached || strstr(rest, " /SYSV") != NULL) {
            break;
        }
        *mappings = oriel_span_join(*mappings, mapping);
        reached = mapping.end;
    }
    free(line);
    fclose(list);
    return reached >= pages.end;
}

static bool watch(oriel_span_t pages)
{
    pthread_mutex_lock(&reading_lock);
    oriel_span_t mappings = last_watched;
    pthread_mutex_unlock(&reading_lock);
    if (!oriel_span_covers(mappings, pages) && !find_mappings(pages, &mappings)) {
        return false;
    }
    struct uffdio_register request = {.range = {mappings.start, oriel_span_size(mappings)},
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    bool is_watched = ioctl(events, UFFDIO_REGISTER, &request) == 0;
    pthread_mutex_lock(&reading_lock);
    last_watched = is_watched ? mappings : (oriel_span_t){0};
    pthread_mutex_unlock(&reading_lock);
    return is_watched;
}

static void catch_up(void)
{
    /* An empty range changes nothing, and is refused only after the test for unread events. */
    struct uffdio_writeprotect nothing = {0};
    while (ioctl(events, UFFDIO_WRITEPROTECT, &nothing) != 0 && errno == EAGAIN) {
        sched_yield();
    }
    pthread_mutex_lock(&reading_lock);
    pthread_mutex_unlock(&reading_lock);
}

static void stop(void)
{
    eventfd_write(stop_signal, 1);
    pthread_join(reader, NULL);
    close(stop_signal);
}

/* While a child kept the descriptor, a parent that had stopped reading would hang in munmap. */
static void abandon(void)
{
    close(events);
    close(stop_signal);
}

const oriel_monitor_t oriel_monitor_userfaultfd = {
    .name = "userfaultfd",
    .start = start,
    .watch = watch,
    .catch_up = catch_up,
    .stop = stop,
    .abandon = abandon,
};
