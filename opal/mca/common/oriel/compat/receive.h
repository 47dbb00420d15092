/* The callback through which a BTL delivers a message. */
#ifndef ORIEL_COMPAT_RECEIVE_H
#define ORIEL_COMPAT_RECEIVE_H

#include "opal/mca/common/oriel/compat/series.h"

#include "opal/mca/btl/btl.h"

/* ORIEL_RECEIVE_CALLBACK defines `name` for the host to call. It passes the message on to
 * `void receive(const mca_btl_base_segment_t *segments, size_t count)`. */
#if ORIEL_OMPI_IS_5
#define ORIEL_RECEIVE_CALLBACK(name, receive)                                                      \
    static void name(mca_btl_base_module_t *btl, const mca_btl_base_receive_descriptor_t *message) \
    {                                                                                              \
        (void) btl;                                                                                \
        receive(message->des_segments, message->des_segment_count);                                \
    }
#else
#define ORIEL_RECEIVE_CALLBACK(name, receive)                            \
    static void name(mca_btl_base_module_t *btl, mca_btl_base_tag_t tag, \
                     mca_btl_base_descriptor_t *message, void *unused)   \
    {                                                                    \
        (void) btl, (void) tag, (void) unused;                           \
        receive(message->des_segments, message->des_segment_count);      \
    }
#endif

#endif /* ORIEL_COMPAT_RECEIVE_H */
