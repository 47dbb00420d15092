#include "ompi/mca/osc/rdma/core/settings.h"

oriel_settings_t oriel_settings;
oriel_counters_t oriel_counters;
