/* Decides whether this process gets the shared heap, and moves its static data there.
 *
 * The library is linked with -z initfirst, so this runs before every other initializer, the C
 * library's too. No other thread can then write to static data while it moves, and no other fork
 * handler has been registered.
 *
 * A rank may start as a wrapper: a script, numactl, gdb. Those only pass the library on. The
 * program, which is what links libmpi or else Python, takes it out of LD_PRELOAD.
 */
#include "opal/mca/common/shared_heap/heap.h"

#include "opal/mca/common/oriel/system.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    struct dl_phdr_info executable;
    heap_range_t libc, linker, own;
    const char *own_name;
    bool links_mpi;
} objects_t;

static const char *base_name(const char *path)
{
    return strrchr(path, '/') != NULL ? strrchr(path, '/') + 1 : path;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static heap_range_t code_of(const struct dl_phdr_info *object)
{
    for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum;
         part++) {
        if (part->p_type == PT_LOAD && (part->p_flags & PF_X)) {
            return (heap_range_t){object->dlpi_addr + part->p_vaddr, part->p_memsz};
        }
    }
    return (heap_range_t){0};
}

static int note_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void) size;
    objects_t *objects = context;
    const char *name = base_name(object->dlpi_name);
    if (objects->executable.dlpi_phdr == NULL) {
        objects->executable = *object;
    } else if (heap_range_holds(code_of(object), (const void *) note_object)) {
        objects->own = code_of(object);
        objects->own_name = object->dlpi_name;
    } else if (starts_with(name, "libc.so.")) {
        objects->libc = code_of(object);
    } else if (object->dlpi_addr == _r_debug.r_ldbase) {
        objects->linker = code_of(object);
    }
    objects->links_mpi |= starts_with(name, "libmpi.so");
    return 0;
}

static bool is_python(void)
{
    char path[PATH_MAX] = "";
    return readlink("/proc/self/exe", path, sizeof path - 1) > 0
           && starts_with(base_name(path), "python");
}

/* Take `item` out of the list in a variable, in place; and the variable if nothing is left. */
static void remove_from(const char *name, const char *item)
{
    char *list = getenv(name), *found = list != NULL ? strstr(list, item) : NULL;
    if (found == NULL) {
        return;
    }
    const char *rest = found + strlen(item);
    if (found > list) {
        found--;
    } else if (*rest != '\0') {
        rest++;
    }
    memmove(found, rest, strlen(rest) + 1);
    if (*list == '\0') {
        unsetenv(name);
    }
}

/* The pages that come from the executable's file; the rest of its data starts as zeros. */
static const char *initialized_end;

/* Of the rest, only the few pages are copied that the dynamic linker has written. */
static bool write_static_data(int fd, char *start, size_t size)
{
    enum { BATCH = 512, PRESENT_OR_SWAPPED_SHIFT = 62 };
    uint64_t states[BATCH];
    size_t page = oriel_page_size();
    int page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool is_written = true, knows_states = false;
    for (size_t i = 0; i < size / page && is_written; i++) {
        const char *data = start + i * page;
        if (i % BATCH == 0) {
            off_t position = (off_t) ((uintptr_t) data / page * sizeof *states);
            knows_states = pread(page_map, states, sizeof states, position) == sizeof states;
        }
        bool may_have_data = data < initialized_end || !knows_states
                             || states[i % BATCH] >> PRESENT_OR_SWAPPED_SHIFT != 0;
        if (may_have_data && (data[0] != 0 || memcmp(data, data + 1, page - 1) != 0)) {
            is_written =
                pwrite(fd, data, page, (off_t) (HEAP_GRANULE + i * page)) == (ssize_t) page;
        }
    }
    if (page_map >= 0) {
        close(page_map);
    }
    return is_written;
}

static void share_static_data(const struct dl_phdr_info *executable)
{
    const ElfW(Phdr) *first = executable->dlpi_phdr, *last = first + executable->dlpi_phnum;
    uintptr_t page = oriel_page_size(), taken_end = 0;
    for (const ElfW(Phdr) *part = first; part < last; part++) {
        if (part->p_type == PT_GNU_RELRO) {
            taken_end = (executable->dlpi_addr + part->p_vaddr + part->p_memsz) & -page;
        }
    }
    for (const ElfW(Phdr) *part = first; part < last; part++) {
        uintptr_t address = executable->dlpi_addr + part->p_vaddr;
        uintptr_t start = (address & -page) > taken_end ? address & -page : taken_end;
        uintptr_t end = heap_round_up(address + part->p_memsz, page);
        if (part->p_type == PT_LOAD && part->p_flags == (PF_R | PF_W) && start < end) {
            initialized_end = (const char *) (address + part->p_filesz);
            heap_share_in_place((char *) start, end - start, write_static_data);
            taken_end = end;
        }
    }
}

static oriel_shared_heap_state_t initial_state(const objects_t *objects, bool is_first)
{
    bool is_in_charge = heap_malloc_is_in_charge(objects->own, objects->libc);
    if (oriel_memory_checker_is_active()) {
        return ORIEL_HEAP_CHECKER;
    }
    if (!is_in_charge) {
        return ORIEL_HEAP_OWN_MALLOC;
    }
    /* Another library has taken the first place, as libpthread does before glibc 2.34. */
    if (!is_first) {
        return ORIEL_HEAP_CANNOT_START;
    }
    /* A page fault could then raise SIGBUS, where malloc would have returned NULL. */
    if (oriel_overcommit_is_strict()) {
        return ORIEL_HEAP_STRICT_OVERCOMMIT;
    }
    return ORIEL_HEAP_SHARED;
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment)
{
    (void) argc, (void) argv;
    bool is_first = environ == NULL;
    if (is_first) {
        environ = environment;
    }
    objects_t objects = {0};
    dl_iterate_phdr(note_object, &objects);
    heap_state = initial_state(&objects, is_first);
    if (!objects.links_mpi && !is_python()) {
        heap_state = ORIEL_HEAP_NOT_LINKED;
        return;
    }
    remove_from("LD_PRELOAD", objects.own_name);
    if (!oriel_memory_checker_is_active()) {
        remove_from("ASAN_OPTIONS", "verify_asan_link_order=0");
    }
    if (heap_state != ORIEL_HEAP_SHARED) {
        return;
    }
    if (!heap_fork_start() || !heap_arenas_start()) {
        heap_state = ORIEL_HEAP_CANNOT_START;
        return;
    }
    share_static_data(&objects.executable);
    (void) oriel_placement_matters(); /* before a runtime binds threads one by one */
    heap_malloc_start(objects.libc, objects.linker);
}
