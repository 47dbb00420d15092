#include "test/btl_strict/releases.h"

#include "opal_config.h"

#include "opal/mca/common/oriel/compat/patches.h"
#include "opal/mca/memory/base/base.h"
#include "opal/mca/patcher/patcher.h"
#include "opal/memoryhooks/memory.h"
#include "test/btl_strict/fatal.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static strict_pages_t *_Atomic record;

static void on_release(void *base, size_t size, void *context, bool from_malloc)
{
    (void) context;
    (void) from_malloc;
    strict_pages_t *pages = record;
    if (pages) {
        strict_pages_release(pages, (uintptr_t) base, size);
    }
}

/* Release the whole pages of [first, end) of a file, wherever this process has them mapped. */
static void on_hole(const struct stat *file, unsigned long first, unsigned long end)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps) {
        strict_fatal("cannot read /proc/self/maps to find a punched hole");
    }
    unsigned long start, stop, offset, inode;
    unsigned high, low;
    end -= end % STRICT_PAGE;
    while (fscanf(maps, "%lx-%lx %*s %lx %x:%x %lu%*[^\n]", &start, &stop, &offset, &high, &low,
                  &inode)
           == 6) {
        unsigned long from = first > offset ? first : offset;
        unsigned long to = end < offset + (stop - start) ? end : offset + (stop - start);
        if (inode == file->st_ino && makedev(high, low) == file->st_dev && from < to) {
            on_release((void *) (start + (from - offset)), to - from, NULL, false);
        }
    }
    fclose(maps);
}

static int watched_fallocate(int fd, int mode, off_t offset, off_t length)
{
    struct stat file;
    if ((mode & FALLOC_FL_PUNCH_HOLE) && fstat(fd, &file) == 0) {
        on_hole(&file, offset, offset + length);
    }
    return (int) syscall(SYS_fallocate, fd, mode, offset, length);
}

/* A forked child shares the record, but not the pages that it describes. */
static void stop_recording(void)
{
    record = NULL;
}

void strict_releases_start(strict_pages_t *pages)
{
    uintptr_t original;
    if (oriel_compat_hooks_would_crash()) {
        return; /* only the sanitized runs go without this check */
    }
    if (mca_base_framework_open(&opal_memory_base_framework, 0) != OPAL_SUCCESS
        || opal_mem_hooks_register_release(on_release, NULL) != OPAL_SUCCESS
        || opal_patcher->patch_symbol("fallocate", (uintptr_t) watched_fallocate, &original)
               != OPAL_SUCCESS) {
        strict_fatal("cannot notice unmapped pages without Open MPI's memory patcher");
    }
    pthread_atfork(NULL, NULL, stop_recording);
    record = pages;
}

void strict_releases_stop(void)
{
    if (!record) {
        return;
    }
    stop_recording();
    opal_mem_hooks_unregister_release(on_release);
    mca_base_framework_close(&opal_memory_base_framework);
}
