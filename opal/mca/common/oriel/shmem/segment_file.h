/* The file behind a segment: a memfd or, where that is refused, a file without a name in /dev/shm.
 */
#ifndef ORIEL_SEGMENT_FILE_H
#define ORIEL_SEGMENT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** A sealed file of `length` bytes, in huge pages unless `huge_page_size` is 0; or -1 and errno. */
int oriel_file_create(size_t length, size_t huge_page_size);

/** Likewise in /dev/shm, where it cannot be sealed and touching a page that has not been committed
 *  may raise SIGBUS. */
int oriel_file_create_unnamed(size_t length);

/** Whether a link in /proc with this target may lead to a file from either function. */
bool oriel_file_link_is_ours(const char *target);

/** Whether an open file of that kind is safe from shrinking by accident. */
bool oriel_file_keeps_its_length(int fd);

/** Commit memory to part of a file of ordinary pages. Returns 0 or ENOMEM. */
int oriel_file_commit(int fd, uint64_t offset, uint64_t size);

/** Fault in mapped huge pages, which a control group can refuse though the system has reserved
 *  them. Returns 0, or ENOMEM where a touch would raise SIGBUS. */
int oriel_file_populate(void *pages, size_t size);

/** Punch out `pages`, which map the file at `offset`. Returns whether it did. */
bool oriel_file_punch(int fd, uint64_t offset, void *pages, size_t size);

#endif /* ORIEL_SEGMENT_FILE_H */
