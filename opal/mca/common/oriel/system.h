/* What Linux lets this process have and do: its limits, and access to its own pages.
 *
 * Oriel asks for the limits beforehand because making a memfd reports none of them. Exceeding one
 * raises a signal, or makes some unrelated part of the program fail.
 */
#ifndef ORIEL_SYSTEM_H
#define ORIEL_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

size_t oriel_page_size(void);

/** The longest file that can be made without SIGXFSZ. */
uint64_t oriel_file_size_limit(void);

uint64_t oriel_open_files_limit(void);

/** Whether `ulimit -v` is set, so that idle mappings take room from the program. */
bool oriel_address_space_is_limited(void);

/** Whether `ulimit -l` is certain to refuse that many bytes: they alone exceed it, the process is
 *  not exempt, and memory that it has locked or pinned is being counted. */
bool oriel_exceeds_locked_limit(uint64_t bytes);

/** The most bytes that this process may pin for devices: `ulimit -l`, or UINT64_MAX if there is
 *  none or the process may exceed it. Maps and unmaps memory. */
uint64_t oriel_pin_limit(void);

/** The bytes that count against that limit now. A page counts once for each registration. */
uint64_t oriel_pinned_bytes(void);

/** RAM plus swap, in bytes. */
uint64_t oriel_memory_limit(void);

/** Whether that many bytes more can be touched now without swapping or waking the OOM killer, on
 *  the node and in the cgroups of this process. What cannot be read is taken to set no limit. */
bool oriel_memory_has_room(uint64_t bytes);

/** Whether vm.overcommit_memory is 2, under which a fault in a memfd can fail with SIGBUS. */
bool oriel_overcommit_is_strict(void);

/** Whether all these pages are mapped and can be read or, with `writes`, written. It faults them
 *  in. Before Linux 5.14 it tells only whether they are mapped. */
static inline bool oriel_pages_allow(void *first_page, size_t length, bool writes)
{
    if (madvise(first_page, length, writes ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0) {
        return true;
    }
    /* An empty range fails only for unknown advice. This msync only checks for a mapping. */
    return madvise(NULL, 0, MADV_POPULATE_READ) != 0 && msync(first_page, length, MS_ASYNC) == 0;
}

/** Whether the CPU can read that address. It is exact on any kernel. */
bool oriel_page_is_readable(uint64_t address);

/** Whether a memory checker, such as AddressSanitizer or valgrind, has replaced the program's
 *  malloc. False in a sanitized build of Oriel, which should run the code that other builds run. */
bool oriel_memory_checker_is_active(void);

#endif /* ORIEL_SYSTEM_H */
