/* Reading the host's info objects, and following their changes. */
#ifndef ORIEL_HOST_INFO_H
#define ORIEL_HOST_INFO_H

#include "opal/mca/common/oriel/host/series.h"

#include <stdio.h>

#include "opal/util/info.h"
#include "opal/util/info_subscriber.h"

/* oriel_info_text_t: the strings that a subscriber's callback takes and returns.
 *
 * oriel_host_info_get: copy a key's value; `value` is untouched if the key is not set. */
#if ORIEL_HOST_IS_5

typedef const char *oriel_info_text_t;

static inline void oriel_host_info_get(opal_info_t *info, const char *key,
                                       char value[OPAL_MAX_INFO_VAL + 1])
{
    opal_cstring_t *text = NULL;
    int found = 0;
    if (opal_info_get(info, key, &text, &found) == OPAL_SUCCESS && found) {
        (void) snprintf(value, OPAL_MAX_INFO_VAL + 1, "%s", text->string);
        OBJ_RELEASE(text);
    }
}

#else

typedef char *oriel_info_text_t;

static inline void oriel_host_info_get(opal_info_t *info, const char *key,
                                       char value[OPAL_MAX_INFO_VAL + 1])
{
    int found = 0;
    opal_info_get(info, key, OPAL_MAX_INFO_VAL, value, &found);
}

#endif

#endif /* ORIEL_HOST_INFO_H */
