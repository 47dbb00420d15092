/* The host's opal_using_threads and opal_set_using_threads. */
#ifndef ORIEL_HOST_THREADS_H
#define ORIEL_HOST_THREADS_H

#include "opal/mca/common/oriel/host/series.h"

#if ORIEL_HOST_IS_5
#include "opal/mca/threads/thread_usage.h"
#else
#include "opal/threads/thread_usage.h"
#endif

#endif /* ORIEL_HOST_THREADS_H */
