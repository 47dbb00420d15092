/* Parsing the info key mpool_hints. */
#include "opal/mca/mpool/oriel/mpool_oriel.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SMALLEST_PAGE ((size_t) 4 << 10)
#define LARGEST_PAGE ((size_t) 16 << 30)

static bool starts_with(const char *hint, const char *prefix)
{
    return strncasecmp(hint, prefix, strlen(prefix)) == 0;
}

static bool is(const char *hint, const char *end, const char *word)
{
    return (size_t) (end - hint) == strlen(word) && starts_with(hint, word);
}

/* A number, perhaps with K, M or G. */
static size_t parse_page_size(const char *value, const char *end)
{
    static const char units[] = "kmg";
    char *rest;
    size_t size = strtoull(value, &rest, 0);
    const char *unit = rest < end ? strchr(units, tolower((unsigned char) *rest)) : NULL;
    if (rest > end || (rest < end && unit == NULL)
        || (unit != NULL
            && __builtin_mul_overflow(size, (size_t) 1 << 10 * (unit - units + 1), &size))) {
        return 0;
    }
    return oriel_is_page_size(size) ? size : 0;
}

bool oriel_is_page_size(size_t size)
{
    return size >= SMALLEST_PAGE && size <= LARGEST_PAGE && (size & (size - 1)) == 0;
}

oriel_hints_t oriel_hints_parse(const char *text, size_t huge_page_size)
{
    static const char page_size_key[] = "page_size=";
    oriel_hints_t hints = {0};
    while (text != NULL && *text != '\0') {
        text += strspn(text, ", ");
        const char *end = text + strcspn(text, ", ");
        if (is(text, end, "mpool=oriel")) {
            hints.names_oriel = true;
        } else if (is(text, end, "mpool=hugepage")) {
            hints.page_size = hints.page_size != 0 ? hints.page_size : huge_page_size;
        } else if (starts_with(text, page_size_key)) {
            hints.page_size = parse_page_size(text + strlen(page_size_key), end);
        } else if (starts_with(text, "mpool=") || starts_with(text, "memkind_")) {
            hints.wants_other_memory = true;
        }
        text = end;
    }
    return hints;
}
