/* What Oriel needs of glibc's dynamic linker, in part beyond its documented interface. */
#ifndef ORIEL_COMPAT_LINKER_H
#define ORIEL_COMPAT_LINKER_H

#include <dlfcn.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

/** dlopen for a file in the caller's own directory. A run path would not do: a sanitizer's dlopen
 *  does not search its caller's. */
static inline void *oriel_linker_open_beside(const char *name, int flags)
{
    static const char here = 0;
    char path[PATH_MAX];
    Dl_info self;
    const char *slash = dladdr(&here, &self) != 0 ? strrchr(self.dli_fname, '/') : NULL;
    if (slash == NULL) {
        return NULL;
    }
    (void) snprintf(path, sizeof path, "%.*s/%s", (int) (slash - self.dli_fname), self.dli_fname,
                    name);
    return dlopen(path, flags);
}

/** How many libraries have been loaded so far, by the documented way. It only rises, and is never
 *  0. It takes a process-wide lock, and costs more than a put. */
unsigned long long oriel_linker_load_count(void);

/** The word in which the linker keeps that count, or NULL if it cannot be found. Any thread may
 *  read it for as long as the process lives.
 *
 *  A program may load its GPU driver between any two MPI calls, and the next operation must notice.
 *  glibc announces no load, so each operation reads this word. It lies in glibc's private
 *  `_rtld_global`, whose layout is not assumed: this loads and unloads an empty library, and sees
 *  which word follows the count. */
const unsigned long long *oriel_linker_find_load_count(void);

/* An import is a slot through which a loaded ELF object calls a function of another object.
 * Overwriting the slots redirects those calls, with no preloaded library. */

typedef void oriel_function_t(void);

typedef struct {
    const char *name;
    oriel_function_t *definition, *replacement;
} oriel_redirection_t;

/** The function that imports of `name` are bound to, or NULL. dlsym may give the program's stub
 *  instead, which jumps through such a slot. */
oriel_function_t *oriel_imports_definition(const char *name);

/** Whether one object defines both functions. */
bool oriel_imports_same_object(oriel_function_t *one, oriel_function_t *other);

/** Redirect the imports of all objects but the one that defines `spared`. False if some cannot be
 *  written. Callers serialize, and the replacements must never be unloaded. */
bool oriel_imports_redirect(const oriel_redirection_t *redirections, size_t count,
                            oriel_function_t *spared);

#endif /* ORIEL_COMPAT_LINKER_H */
