/* The dynamic loader's count of the libraries that it has loaded.
 *
 * A program may load its GPU driver between any two MPI calls, and the next operation must notice.
 * glibc announces no load, and reports the count only through dl_iterate_phdr, which takes a
 * process-wide lock and costs more than a put. So Oriel reads the count where the loader keeps it.
 * That rests on glibc's private `_rtld_global`, but not on its layout: the word is found by
 * watching which one follows the reported count. It is never freed, so any thread may read it.
 */
#ifndef ORIEL_COMPAT_LOADER_H
#define ORIEL_COMPAT_LOADER_H

/** The count, by the documented way. It only rises, and is never 0. */
unsigned long long oriel_loader_count(void);

/** The word that holds it, or NULL if that cannot be told. Loads and unloads an empty library. */
const unsigned long long *oriel_compat_find_loader_count(void);

#endif /* ORIEL_COMPAT_LOADER_H */
