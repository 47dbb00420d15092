/* rcache oriel as the host sees it. Only the files rcache_oriel_*.c use Open MPI. */
#ifndef ORIEL_RCACHE_H
#define ORIEL_RCACHE_H

#include "opal_config.h"

#include "opal/mca/rcache/rcache.h"

#include "opal/mca/rcache/oriel/registry.h"

OPAL_DECLSPEC extern mca_rcache_base_component_t mca_rcache_oriel_component;

/** A module for one BTL, which its rcache_finalize frees; or NULL. */
mca_rcache_base_module_t *oriel_rcache_module_create(const mca_rcache_base_resources_t *resources,
                                                     const oriel_registry_settings_t *settings,
                                                     bool print_stats);

#endif /* ORIEL_RCACHE_H */
