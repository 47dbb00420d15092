#include "ompi/mca/osc/rdma/tools/call_site.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { MOST_FRAMES = 16 };

typedef struct {
    uintptr_t address, offset;
    const char *file; /* without its directory; empty for the program, NULL if not found */
} place_t;

static int search_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void) size;
    place_t *place = context;
    uintptr_t offset = place->address - object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && offset - segment->p_vaddr < segment->p_memsz) {
            const char *slash = strrchr(object->dlpi_name, '/');
            place->file = slash != NULL ? slash + 1 : object->dlpi_name;
            place->offset = offset;
            return 1;
        }
    }
    return 0;
}

/* The byte before a return address belongs to the call. dladdr would search all symbols too. */
static place_t place_of(const void *site)
{
    place_t place = {.address = (uintptr_t) site - 1};
    (void) dl_iterate_phdr(search_object, &place);
    return place;
}

/* A sanitizer's library has the first frame, since it intercepts backtrace. */
static bool is_passed_over(const char *file)
{
    static const char *const prefixes[] = {"liboriel_", "libmpi.", "libmpi_",  "libopen-pal.",
                                           "libmca_",   "mca_",    "libasan.", "libtsan."};
    for (size_t i = 0; file != NULL && i < sizeof prefixes / sizeof *prefixes; i++) {
        if (strncmp(file, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

const void *oriel_call_site(void)
{
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    for (int i = 1; i < count; i++) {
        if (!is_passed_over(place_of(frames[i]).file)) {
            return frames[i];
        }
    }
    return NULL;
}

void oriel_call_site_describe(const void *site, char *text, size_t bytes)
{
    place_t place = place_of(site);
    Dl_info symbol;
    if (place.file == NULL) {
        (void) snprintf(text, bytes, "an unknown place");
        return;
    }
    bool is_named = dladdr((const char *) site - 1, &symbol) != 0 && symbol.dli_sname != NULL;
    (void) snprintf(text, bytes, "%s+0x%lx%s%s%s",
                    place.file[0] != '\0' ? place.file : program_invocation_short_name,
                    (unsigned long) place.offset, is_named ? " (" : "",
                    is_named ? symbol.dli_sname : "", is_named ? ")" : "");
    for (size_t i = 0; i < bytes && text[i] != '\0'; i++) {
        if (text[i] < ' ' || text[i] > '~') {
            text[i] = '?';
        }
    }
}
