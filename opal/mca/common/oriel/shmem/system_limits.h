/* What the system lets this process have. A memfd reports none of these limits when it is made:
 * exceeding them raises a signal, or fails in some unrelated part of the program. */
#ifndef ORIEL_SYSTEM_LIMITS_H
#define ORIEL_SYSTEM_LIMITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

size_t oriel_page_size(void);

/** The longest file that can be made without SIGXFSZ. */
uint64_t oriel_file_size_limit(void);

uint64_t oriel_open_files_limit(void);

/** Whether that many bytes alone are past a `ulimit -l` that binds this process, and against which
 *  something is being counted. */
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

#endif /* ORIEL_SYSTEM_LIMITS_H */
