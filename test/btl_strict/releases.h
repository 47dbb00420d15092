/* Learning that pages are about to go, without asking the registration cache.
 *
 * The host's memory hooks report munmap, mremap, madvise, brk, shmdt and mappings over others; this
 * adds fallocate. System calls that bypass libc go unseen. userfaultfd would see those, but a
 * mapping can have only one, and that is left to the cache under test.
 */
#ifndef STRICT_RELEASES_H
#define STRICT_RELEASES_H

#include "test/btl_strict/pages.h"

/** Record this process's releases in `pages`. Ends the job if the host has no memory hooks. */
void strict_releases_start(strict_pages_t *pages);

/** Other threads may still write to `pages` for a moment afterwards. */
void strict_releases_stop(void);

#endif /* STRICT_RELEASES_H */
