/* Whether an Open MPI's libraries have the structures that the headers describe. This names no
 * symbol of theirs at link time, and reads no structure before it knows the release. */
#ifndef ORIEL_COMPAT_LAYOUTS_H
#define ORIEL_COMPAT_LAYOUTS_H

#include "ompi_config.h"

#include <stdio.h>
#include <string.h>

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/errhandler/errhandler.h"
#include "ompi/mca/bml/bml.h"
#include "ompi/op/op.h"
#include "ompi/proc/proc.h"
#include "ompi/request/request.h"
#include "ompi/win/win.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/mca/hwloc/hwloc-internal.h"
#include "opal/mca/rcache/rcache.h"

/** Gives the address of one of the host's symbols, or NULL. */
typedef void *oriel_compat_lookup_t(const char *name);

/* Each class records its size. A program that has only OPAL loaded lacks some of them. */
static inline bool oriel_compat_classes_fit(oriel_compat_lookup_t *lookup, char *why, size_t room)
{
#define CLASS(type)                  \
    {                                \
#type "_class", sizeof(type) \
    }
    static const struct {
        const char *symbol;
        size_t size;
    } classes[] = {
        CLASS(opal_list_item_t),
        CLASS(opal_mutex_t),
        CLASS(opal_proc_t),
        CLASS(opal_convertor_t),
        CLASS(mca_rcache_base_registration_t),
        CLASS(mca_bml_base_endpoint_t),
        CLASS(ompi_datatype_t),
        CLASS(ompi_communicator_t),
        CLASS(ompi_errhandler_t),
        CLASS(ompi_group_t),
        CLASS(ompi_op_t),
        CLASS(ompi_proc_t),
        CLASS(ompi_request_t),
        CLASS(ompi_win_t),
    };
#undef CLASS
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++) {
        const opal_class_t *class = lookup(classes[i].symbol);
        if (class != NULL && class->cls_sizeof != classes[i].size) {
            (void) snprintf(why, room, "built for an Open MPI %s whose %s has %zu bytes, not %zu",
                            OPAL_IDENT_STRING, class->cls_name, classes[i].size, class->cls_sizeof);
            return false;
        }
    }
    return true;
}

/** If they do not fit, `why` gets the first difference. A rebuild that changes neither the release
 *  nor a structure fits. */
static inline bool oriel_compat_fits(oriel_compat_lookup_t *lookup, char *why, size_t room)
{
    /* The release number, unless a site configured a string of its own. */
    const char *release = lookup("opal_version_string");
    if (release == NULL || strcmp(release, OPAL_IDENT_STRING) != 0) {
        (void) snprintf(why, room, "built for Open MPI %s, not %s", OPAL_IDENT_STRING,
                        release != NULL ? release : "this one");
        return false;
    }
    /* CUDA moves fields of the BTL module, which is no class. */
    const bool *has_cuda = lookup("opal_built_with_cuda_support");
    if (has_cuda != NULL && *has_cuda != OPAL_CUDA_SUPPORT) {
        (void) snprintf(why, room, "built for an Open MPI %s %s", OPAL_IDENT_STRING,
                        *has_cuda ? "without CUDA, but this one has it"
                                  : "with CUDA, but this one lacks it");
        return false;
    }
    /* Open MPI 4.1 may have a renamed hwloc inside, which Oriel must then call. */
    if ((lookup("opal_hwloc201_hwloc_get_api_version") != NULL) != HWLOC_SYM_TRANSFORM) {
        (void) snprintf(why, room, "built for an Open MPI %s with an %s hwloc, unlike this one",
                        OPAL_IDENT_STRING, HWLOC_SYM_TRANSFORM ? "internal" : "external");
        return false;
    }
    return oriel_compat_classes_fit(lookup, why, room);
}

#endif /* ORIEL_COMPAT_LAYOUTS_H */
