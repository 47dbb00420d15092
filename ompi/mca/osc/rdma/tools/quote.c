#include "ompi/mca/osc/rdma/tools/quote.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { REPLACEMENT = 0xfffd };

/* The length of the character at `text`; 1, with the replacement, for what is malformed. */
static size_t decode(const unsigned char *text, size_t left, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t length = (size_t) __builtin_clz(~((uint32_t) text[0] << 24));
    *code = length == 0 ? text[0] : REPLACEMENT;
    if (length < 2 || length > 4 || length > left) {
        return 1;
    }
    uint32_t value = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 1;
        }
        value = value << 6 | (text[i] & 0x3fU);
    }
    if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff)) {
        return 1;
    }
    *code = value;
    return length;
}

/* Control characters, and those that break a line or turn its direction. */
static bool needs_escape(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e)
           || (code >= 0x2066 && code <= 0x2069) || code == REPLACEMENT;
}

oriel_quoted_t oriel_quote(const char *name)
{
    oriel_quoted_t quoted = {"\""};
    char *end = quoted.text + 1;
    for (size_t left = strnlen(name, MPI_MAX_OBJECT_NAME); left > 0;) {
        uint32_t code = 0;
        size_t length = decode((const unsigned char *) name, left, &code);
        if (needs_escape(code)) {
            end += snprintf(end, sizeof "\\u0000", "\\u%04x", (uint16_t) code);
        } else {
            if (code == '"' || code == '\\') {
                *end++ = '\\';
            }
            end = mempcpy(end, name, length);
        }
        name += length;
        left -= length;
    }
    *end = '"';
    return quoted;
}
