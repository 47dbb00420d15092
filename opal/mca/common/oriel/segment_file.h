/* The memfd behind a segment. */
#ifndef ORIEL_SEGMENT_FILE_H
#define ORIEL_SEGMENT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** A sealed file of `length` bytes, in huge pages unless `huge_page_size` is 0; or -1 and errno. */
int oriel_file_create(size_t length, size_t huge_page_size);

/** Commit memory to part of a file of ordinary pages. Returns 0 or ENOMEM. */
int oriel_file_commit(int fd, uint64_t offset, uint64_t size);

/** Fault in mapped huge pages, which a control group can refuse though the system has reserved
 *  them. Returns 0, or ENOMEM where a touch would raise SIGBUS. */
int oriel_file_populate(void *pages, size_t size);

/** Punch out `pages`, which map the file at `offset`. Returns whether it did. */
bool oriel_file_punch(int fd, uint64_t offset, void *pages, size_t size);

#endif /* ORIEL_SEGMENT_FILE_H */
