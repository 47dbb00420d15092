/* Imports: the slots through which loaded ELF objects call another object's functions. */
#ifndef ORIEL_IMPORTS_H
#define ORIEL_IMPORTS_H

#include <stdbool.h>
#include <stddef.h>

typedef void oriel_function_t(void);

typedef struct {
    const char *name;
    oriel_function_t *definition, *replacement;
} oriel_redirection_t;

/** The definition that imports of `name` are bound to, or NULL. dlsym may give the program's stub
 *  instead, which jumps through such a slot. */
oriel_function_t *oriel_imports_definition(const char *name);

bool oriel_imports_same_object(oriel_function_t *one, oriel_function_t *other);

/** Rises whenever an object is loaded. */
unsigned long long oriel_imports_generation(void);

/** Redirect the slots of all objects but the one that defines `spared`. False if some cannot be
 *  written. Callers serialize, and the replacements must never be unloaded. */
bool oriel_imports_redirect(const oriel_redirection_t *redirections, size_t count,
                            oriel_function_t *spared);

#endif /* ORIEL_IMPORTS_H */
