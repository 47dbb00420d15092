/* The dynamic linker's count of loaded libraries; see linker.h. */
#include "opal/mca/common/oriel/compat/linker.h"

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>

enum { MAX_WORDS = 2048, ROUNDS = 2 };

typedef struct {
    const unsigned long long *words;
    size_t count;
    bool differed[MAX_WORDS];
} search_t;

static int read_count(struct dl_phdr_info *library, size_t size, void *count)
{
    (void) size;
    *(unsigned long long *) count = library->dlpi_adds;
    return 1;
}

unsigned long long oriel_linker_load_count(void)
{
    unsigned long long count = 0;
    dl_iterate_phdr(read_count, &count);
    return count;
}

/* Runs under the linker's lock, so the count stands still. */
static int compare_words(struct dl_phdr_info *library, size_t size, void *context)
{
    search_t *search = context;
    (void) size;
    for (size_t i = 0; i < search->count; i++) {
        search->differed[i] |= search->words[i] != library->dlpi_adds;
    }
    return 1;
}

/* Unloading it again sets the count of loads apart from the count of loaded libraries. */
static bool raise_count(void)
{
    void *marker = oriel_linker_open_beside("liboriel_marker.so", RTLD_LAZY | RTLD_LOCAL);
    return marker != NULL && dlclose(marker) == 0;
}

const unsigned long long *oriel_linker_find_load_count(void)
{
    search_t search = {.words = dlsym(RTLD_DEFAULT, "_rtld_global")};
    Dl_info info;
    void *symbol = NULL;
    if (search.words == NULL || dladdr1(search.words, &info, &symbol, RTLD_DL_SYMENT) == 0
        || symbol == NULL) {
        return NULL;
    }
    size_t words = ((const ElfW(Sym) *) symbol)->st_size / sizeof *search.words;
    search.count = words < MAX_WORDS ? words : MAX_WORDS;
    for (int round = 0; round < ROUNDS; round++) {
        if (!raise_count()) {
            return NULL;
        }
        dl_iterate_phdr(compare_words, &search);
    }
    const bool *first = memchr(search.differed, false, search.count);
    return first != NULL && first == memrchr(search.differed, false, search.count)
               ? &search.words[first - search.differed]
               : NULL;
}
