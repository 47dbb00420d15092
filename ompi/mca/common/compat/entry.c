/* One mca_FRAMEWORK_NAME.so; the Makefile compiles this once for each. It hands the host Oriel's
 * component, or under another Open MPI that one's own, or one that does nothing. */
#include "opal_config.h"

#include "opal/constants.h"
#include "opal/mca/mca.h"

#include "ompi/mca/common/compat/loader.h"

#include <dlfcn.h>
#include <stddef.h>

/* For the linter. */
#ifndef FRAMEWORK
#define FRAMEWORK "hook"
#define NAME "oriel"
#define LIBRARY ""
#endif

#define STEM FRAMEWORK "_" NAME
#define SYMBOL "mca_" STEM "_component"

static int decline(void)
{
    return OPAL_ERR_NOT_AVAILABLE;
}

/* It declines only when it is opened, because a job aborts if a component that it names fails to
 * register. mca_base_component_t has had one layout since Open MPI 2.0. The zeros stand for what
 * each framework adds to it. */
static struct {
    mca_base_component_t base;
    char zeros[256];
} idle = {.base = {OPAL_MCA_BASE_VERSION_2_1_0(FRAMEWORK, 1, 0, 0), .mca_component_name = NAME,
                   .mca_open_component = decline}};

static void *library, *component;

/* This runs before the host makes this file's symbols global, so a library's references to its own
 * component are bound to that one. The hook has no component: it is there to be opened before the
 * osc framework is, even in a job that leaves out all the others. */
__attribute__((constructor)) static void open_library(void)
{
    if (!oriel_loader_accepts_host()) {
        library = oriel_loader_open_shadowed("mca_" STEM ".so");
    } else if (LIBRARY[0] != '\0') {
        library = oriel_loader_open(LIBRARY);
    }
    component = library != NULL ? dlsym(library, SYMBOL) : NULL;
}

__attribute__((destructor)) static void close_library(void)
{
    if (library != NULL) {
        dlclose(library);
    }
}

typedef void (*address_t)(void);

__attribute__((used)) static address_t find_component(void)
{
    return (address_t) (component != NULL ? component : &idle);
}

/* The host finds the component by dlsym, which answers for an indirect function with what its
 * resolver returns. A copy would not do: components change their own structure as they run. */
void entry(void) __asm__(SYMBOL) __attribute__((ifunc("find_component")));
