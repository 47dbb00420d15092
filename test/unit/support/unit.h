/* What the unit tests share: checks, seeded randomness, child processes and memory figures. */
#ifndef ORIEL_TEST_UNIT_H
#define ORIEL_TEST_UNIT_H

#include "opal/mca/common/oriel/shmem/proc.h"

#include <sys/types.h>

#define KIB ((size_t) 1 << 10)
#define MIB ((size_t) 1 << 20)
#define GIB ((size_t) 1 << 30)

/* ThreadSanitizer makes each atomic access some fifty times dearer. */
#ifdef __SANITIZE_THREAD__
enum { SLOWDOWN = 20 };
#else
enum { SLOWDOWN = 1 };
#endif

#define CHECK(condition) ((condition) ? (void) 0 : check_failed(#condition, __FILE__, __LINE__))

_Noreturn void check_failed(const char *condition, const char *file, int line);

/** The next of the sequence that `state` seeds, below `bound`. */
uint64_t random_below(uint64_t *state, uint64_t bound);

/** Run `body` in a child that ends with this process. The child can make segments of its own only
 *  if this process has none yet. */
pid_t start_child(void (*body)(void));

/** Wait for the child, which must succeed. */
void finish_child(pid_t child);

/** Zeroed memory that later children share. */
void *shared_with_children(size_t size);

oriel_proc_t *own_peer(void);

uint32_t segment_count(void);

/** The memory behind all of this process's segments, by the kernel's count. */
size_t resident_segment_bytes(void);

#endif /* ORIEL_TEST_UNIT_H */
