/* Redirecting the imports of loaded ELF objects; see linker.h. */
#include "opal/mca/common/oriel/compat/linker.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "opal/mca/common/oriel/system.h"

#if defined(__x86_64__)
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, VARIABLE = R_X86_64_64 };
#elif defined(__aarch64__)
enum {
    CALL_SLOT = R_AARCH64_JUMP_SLOT,
    ADDRESS_SLOT = R_AARCH64_GLOB_DAT,
    VARIABLE = R_AARCH64_ABS64
};
#else
enum { CALL_SLOT = -1, ADDRESS_SLOT = -2, VARIABLE = -3 };
#endif

typedef struct {
    unsigned to_skip;
    char path[PATH_MAX];
    uintptr_t sealed_start, sealed_end; /* the pages that are read-only after relocation */
    void *handle;
    struct link_map *map;
} object_t;

static int describe(struct dl_phdr_info *info, size_t size, void *context)
{
    (void) size;
    object_t *object = context;
    if (object->to_skip-- != 0) {
        return 0;
    }
    (void) snprintf(object->path, sizeof object->path, "%s", info->dlpi_name);
    for (int i = 0; i < info->dlpi_phnum; i++) {
        if (info->dlpi_phdr[i].p_type == PT_GNU_RELRO) {
            uintptr_t start = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
            object->sealed_start = start & -oriel_page_size();
            object->sealed_end = (start + info->dlpi_phdr[i].p_memsz) & -oriel_page_size();
        }
    }
    return 1;
}

/* Close the object, and open the next in the order of loading; `*index` starts at 0. Opening waits
 * for a thread that is still relocating it. That must happen outside dl_iterate_phdr's lock. */
static bool next_object(object_t *object, unsigned *index)
{
    do {
        if (object->handle != NULL) {
            dlclose(object->handle);
        }
        *object = (object_t){.to_skip = (*index)++};
        if (dl_iterate_phdr(describe, object) == 0) {
            return false;
        }
        object->handle =
            dlopen(object->path[0] != '\0' ? object->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    } while (object->handle == NULL || dlinfo(object->handle, RTLD_DI_LINKMAP, &object->map) != 0);
    return true;
}

/* NULL for a stub, whose symbol is undefined. */
static const struct link_map *definer_of(const void *address)
{
    Dl_info info;
    void *symbol = NULL;
    void *map = NULL;
    if (dladdr1(address, &info, &symbol, RTLD_DL_SYMENT) == 0
        || (symbol != NULL && ((const ElfW(Sym) *) symbol)->st_shndx == SHN_UNDEF)) {
        return NULL;
    }
    return dladdr1(address, &info, &map, RTLD_DL_LINKMAP) != 0 ? map : NULL;
}

oriel_function_t *oriel_imports_definition(const char *name)
{
    object_t object = {0};
    for (unsigned index = 0; next_object(&object, &index);) {
        void *address = dlsym(object.handle, name);
        if (address != NULL && definer_of(address) == object.map) {
            dlclose(object.handle);
            return (oriel_function_t *) address;
        }
    }
    return NULL;
}

bool oriel_imports_same_object(oriel_function_t *one, oriel_function_t *other)
{
    return definer_of((void *) one) == definer_of((void *) other);
}

static uintptr_t dynamic_value(const object_t *object, int64_t tag)
{
    for (const ElfW(Dyn) *entry = object->map->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag) {
            return entry->d_un.d_val;
        }
    }
    return 0;
}

/* The linker adds the base to these entries, unless they are read-only. */
static const void *dynamic_address(const object_t *object, int64_t tag)
{
    uintptr_t value = dynamic_value(object, tag);
    return (const void *) (value < object->map->l_addr ? object->map->l_addr + value : value);
}

static bool write_slot(const object_t *object, uintptr_t slot, oriel_function_t *function)
{
    void *page = (void *) (slot & -oriel_page_size());
    bool sealed = slot >= object->sealed_start && slot < object->sealed_end;
    if (sealed && mprotect(page, oriel_page_size(), PROT_READ | PROT_WRITE) != 0) {
        return false;
    }
    __atomic_store_n((oriel_function_t **) slot, function, __ATOMIC_RELEASE);
    return !sealed || mprotect(page, oriel_page_size(), PROT_READ) == 0;
}

/* Whether the object brings along a version of the function, besides the C library's. If it was
 * opened with RTLD_DEEPBIND, which cannot be asked, then that is the one that it calls. */
static bool has_own_version(const object_t *object, const oriel_redirection_t *redirection)
{
    void *nearest = dlsym(object->handle, redirection->name);
    const struct link_map *definer = definer_of(nearest);
    return nearest != (void *) redirection->definition && definer != NULL
           && definer != definer_of((void *) gnu_get_libc_version);
}

/* A slot that leads elsewhere has another library's hook, which must go on working. One that is not
 * bound yet leads into its own object. A variable may have been assigned to, or lie in code. */
static bool leads_to(const object_t *object, int64_t type, uintptr_t place,
                     const oriel_redirection_t *redirection)
{
    if (place % sizeof redirection->definition != 0
        || (type == VARIABLE && (dynamic_value(object, DT_FLAGS) & DF_TEXTREL))) {
        return false;
    }
    oriel_function_t *function = *(oriel_function_t **) place;
    return function == redirection->definition
           || (type == CALL_SLOT && definer_of((void *) function) == object->map
               && !has_own_version(object, redirection));
}

static bool redirect_table(const object_t *object, int64_t table_tag, int64_t size_tag,
                           const oriel_redirection_t *redirections, size_t count)
{
    const ElfW(Rela) *table = dynamic_address(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_address(object, DT_SYMTAB);
    const char *names = dynamic_address(object, DT_STRTAB);
    size_t entries = dynamic_value(object, size_tag) / sizeof *table;
    bool written = true;
    for (size_t i = 0; i < entries; i++) {
        int64_t type = (int64_t) ELF64_R_TYPE(table[i].r_info);
        bool is_pointer = type == CALL_SLOT || type == ADDRESS_SLOT || type == VARIABLE;
        uintptr_t place = object->map->l_addr + table[i].r_offset;
        for (size_t r = 0; r < count && is_pointer; r++) {
            const char *name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;
            if (strcmp(name, redirections[r].name) == 0
                && leads_to(object, type, place, &redirections[r])) {
                written &= write_slot(object, place, redirections[r].replacement);
            }
        }
    }
    return written;
}

bool oriel_imports_redirect(const oriel_redirection_t *redirections, size_t count,
                            oriel_function_t *spared)
{
    const struct link_map *spared_map = definer_of((void *) spared);
    object_t object = {0};
    bool written = true;
    if (CALL_SLOT < 0) {
        return false;
    }
    for (unsigned index = 0; next_object(&object, &index);) {
        if (object.map != spared_map) {
            written &= redirect_table(&object, DT_JMPREL, DT_PLTRELSZ, redirections, count);
            written &= redirect_table(&object, DT_RELA, DT_RELASZ, redirections, count);
        }
    }
    return written;
}
