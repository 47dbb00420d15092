/* What differs between the release series of Open MPI, 4.1 and 5.0, in OPAL's interfaces.
 *
 * It includes the headers for the modex, threads, BTLs, mpools and rcaches, wherever the series
 * keeps them. Only files in a compat/ folder may test ORIEL_OMPI_IS_5.
 */
#ifndef ORIEL_COMPAT_SERIES_H
#define ORIEL_COMPAT_SERIES_H

#include "opal_config.h"

#include "opal/mca/btl/btl.h"
#include "opal/mca/mpool/mpool.h"
#include "opal/mca/rcache/rcache.h"

#define ORIEL_OMPI_IS_5 (OPAL_MAJOR_VERSION >= 5)

/* ORIEL_OSC_NAME is the name under which Open MPI loads Oriel's osc; OSC_NAME in SERIES.env must
 * agree. 4.1 lets it shadow the stock rdma. 5.0 has that one built in and skips a file of the same
 * name, so there it is oriel, with rdma as an alias.
 *
 * ORIEL_RECEIVE_CALLBACK defines `name`, a callback through which a BTL delivers a message. It
 * passes the message on to `void receive(const mca_btl_base_segment_t *segments, size_t count)`. */
#if ORIEL_OMPI_IS_5

#include "opal/mca/base/mca_base_alias.h"
#include "opal/mca/pmix/pmix-internal.h"
#include "opal/mca/threads/thread_usage.h"

#define ORIEL_OSC_NAME "oriel"
#define ORIEL_OSC_COMPONENT mca_osc_oriel_component
#define ORIEL_MODEX_GLOBAL PMIX_GLOBAL
#define ORIEL_MPOOL_VERSION MCA_MPOOL_BASE_VERSION_3_1_0
#define ORIEL_RCACHE_GPU_MEMORY MCA_RCACHE_FLAGS_ACCELERATOR_MEM
#define ORIEL_RECEIVE_CALLBACK(name, receive)                                                      \
    static void name(mca_btl_base_module_t *btl, const mca_btl_base_receive_descriptor_t *message) \
    {                                                                                              \
        (void) btl;                                                                                \
        receive(message->des_segments, message->des_segment_count);                                \
    }

#else

#include "opal/mca/pmix/pmix.h"
#include "opal/threads/thread_usage.h"

#define ORIEL_OSC_NAME "rdma"
#define ORIEL_OSC_COMPONENT mca_osc_rdma_component
#define ORIEL_MODEX_GLOBAL OPAL_PMIX_GLOBAL
#define ORIEL_MPOOL_VERSION MCA_MPOOL_BASE_VERSION_3_0_0
#define ORIEL_RCACHE_GPU_MEMORY MCA_RCACHE_FLAGS_CUDA_GPU_MEM
#define ORIEL_RECEIVE_CALLBACK(name, receive)                            \
    static void name(mca_btl_base_module_t *btl, mca_btl_base_tag_t tag, \
                     mca_btl_base_descriptor_t *message, void *unused)   \
    {                                                                    \
        (void) btl, (void) tag, (void) unused;                           \
        receive(message->des_segments, message->des_segment_count);      \
    }

#endif

/** Make `--mca osc rdma` load Oriel's osc. The osc itself is too late for that. Open MPI registers
 *  the rcache and the mpool earlier, and both call this, since a job may leave either out. */
static inline void oriel_compat_announce_osc(void)
{
#if ORIEL_OMPI_IS_5
    if (mca_base_alias_lookup("ompi", "osc", ORIEL_OSC_NAME) == NULL) {
        (void) mca_base_alias_register("ompi", "osc", ORIEL_OSC_NAME, "rdma",
                                       MCA_BASE_ALIAS_FLAG_NONE);
    }
#endif
}

/** Have the launcher remove a file when this process ends, even if it is killed. */
static inline void oriel_compat_remove_after_job(const char *path)
{
#if ORIEL_OMPI_IS_5
    (void) opal_pmix_register_cleanup((char *) path, false, false, false);
#else
    if (opal_pmix.register_cleanup != NULL) {
        (void) opal_pmix.register_cleanup((char *) path, false, false, false);
    }
#endif
}

/** Have the launcher end all processes of the job. Any thread. */
static inline void oriel_compat_abort_job(const char *cause)
{
#if ORIEL_OMPI_IS_5
    (void) PMIx_Abort(1, cause, NULL, 0);
#else
    if (opal_pmix.abort != NULL) {
        (void) opal_pmix.abort(1, cause, NULL);
    }
#endif
}

#endif /* ORIEL_COMPAT_SERIES_H */
