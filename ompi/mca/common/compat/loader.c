#include "opal_config.h"

#include "ompi/mca/common/compat/loader.h"
#include "ompi/mca/common/compat/layouts.h"
#include "opal/mca/common/oriel/compat/linker.h"
#include "opal/util/keyval_parse.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TEXT_SIZE = 256 };

static pthread_once_t judged = PTHREAD_ONCE_INIT;
static bool is_accepted;

/* A program such as Python opens the host privately, out of RTLD_DEFAULT's sight. So each loaded
 * library is asked. The callers are constructors, during which that list cannot change. */
static void *host_symbol(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    struct link_map *map = NULL;
    (void) dlinfo(dlopen(NULL, RTLD_LAZY), RTLD_DI_LINKMAP, (void *) &map);
    for (; symbol == NULL && map != NULL; map = map->l_next) {
        void *library = dlopen(map->l_name, RTLD_LAZY | RTLD_NOLOAD);
        if (library != NULL) {
            symbol = dlsym(library, name);
            dlclose(library);
        }
    }
    return symbol;
}

/* The host cannot yet be asked, and need not be one whose interfaces are known. A process that no
 * launcher has numbered is a job of its own. */
static bool is_first_rank(void)
{
    static const char *const variables[] = {"PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *rank = getenv(variables[i]);
        if (rank != NULL) {
            return strcmp(rank, "0") == 0;
        }
    }
    return true;
}

static void take_osc(const char *key, const char *value)
{
    if (strcmp(key, "osc") == 0 && value != NULL) {
        (void) setenv("OMPI_MCA_osc", value, 1);
    }
}

/* Open MPI 5's mpirun reads parameter files for the ranks, passes on what the environment does not
 * set already, and tells them by the variable `given` not to read the file again. */
static void reread_osc(const char *given, const char *directory, const char *file)
{
    if (getenv(given) == NULL || directory == NULL) {
        return;
    }
    char path[PATH_MAX];
    int (*parse)(const char *, opal_keyval_parse_fn_t) = host_symbol("opal_util_keyval_parse");
    (void) snprintf(path, sizeof path, "%s/%s", directory, file);
    if (parse != NULL) {
        (void) parse(path, take_osc);
    }
}

/* Oriel serves every kind of window, so its name is all that the selection has. The host's osc of
 * that name serves only some. Without the variable, the host's parameter files decide. */
static void deselect_osc(void)
{
    static const char *const ours[] = {"rdma", "oriel", "rdma,monitoring", "oriel,monitoring"};
    const char *selection = getenv("OMPI_MCA_osc");
    for (size_t i = 0; selection != NULL && i < sizeof ours / sizeof *ours; i++) {
        if (strcmp(selection, ours[i]) == 0) {
            (void) unsetenv("OMPI_MCA_osc");
            reread_osc("OPAL_SYS_PARAMS_GIVEN", getenv("OMPIHOME"), "etc/openmpi-mca-params.conf");
            reread_osc("OPAL_USER_PARAMS_GIVEN", getenv("HOME"), ".openmpi/mca-params.conf");
            return;
        }
    }
}

/* orielrun sets the component path under its long name, which outranks the usual one. A path that
 * the user has set since then must still be searched. */
static void add_user_path(void)
{
    const char *path = getenv("OMPI_MCA_mca_base_component_path");
    if (path != NULL && path[strspn(path, ":")] != '\0') {
        int (*add)(const char *) = host_symbol("mca_base_component_repository_add");
        if (add != NULL) {
            (void) add(path);
        }
    }
}

static void judge_host(void)
{
    char misfit[TEXT_SIZE];
    add_user_path();
    is_accepted = oriel_compat_fits(host_symbol, misfit, sizeof misfit);
    if (is_accepted) {
        return;
    }
    deselect_osc();
    if (is_first_rank()) {
        fprintf(stderr,
                "Oriel: %s. The job runs on Open MPI's own components; rebuild Oriel to use it.\n",
                misfit);
    }
}

bool oriel_loader_accepts_host(void)
{
    pthread_once(&judged, judge_host);
    return is_accepted;
}

void *oriel_loader_open(const char *name)
{
    void *library = oriel_linker_open_beside(name, RTLD_LAZY | RTLD_GLOBAL);
    if (library == NULL) {
        fprintf(stderr, "Oriel: cannot load a component: %s\n", dlerror());
    }
    return library;
}

static bool holds(const char *directory, const char *name)
{
    char path[PATH_MAX];
    (void) snprintf(path, sizeof path, "%s/%s", directory, name);
    return access(path, F_OK) == 0;
}

static const char *host_string(const char *name)
{
    const char *const *string = host_symbol(name);
    return string != NULL && *string != NULL ? *string : "";
}

/* As the host searches, but past every installation of Oriel. */
void *oriel_loader_open_shadowed(const char *name)
{
    char *path = strdup(host_string("mca_base_component_path")), *rest = path;
    void *library = NULL;
    for (const char *directory; library == NULL && (directory = strsep(&rest, ":")) != NULL;) {
        if (strcmp(directory, "SYSTEM_DEFAULT") == 0 || strcmp(directory, "SYS_DEFAULT") == 0) {
            directory = host_string("mca_base_system_default_path");
        }
        if (holds(directory, name) && !holds(directory, "liboriel_common.so")) {
            char file[PATH_MAX];
            (void) snprintf(file, sizeof file, "%s/%s", directory, name);
            library = dlopen(file, RTLD_LAZY | RTLD_GLOBAL);
        }
    }
    free(path);
    return library;
}
