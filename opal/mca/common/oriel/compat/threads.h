/* The host's opal_using_threads and opal_set_using_threads. */
#ifndef ORIEL_COMPAT_THREADS_H
#define ORIEL_COMPAT_THREADS_H

#include "opal/mca/common/oriel/compat/series.h"

#if ORIEL_OMPI_IS_5
#include "opal/mca/threads/thread_usage.h"
#else
#include "opal/threads/thread_usage.h"
#endif

#endif /* ORIEL_COMPAT_THREADS_H */
