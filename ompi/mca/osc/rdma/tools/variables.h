/* The MPI_T performance variables. */
#ifndef ORIEL_OSC_TOOLS_VARIABLES_H
#define ORIEL_OSC_TOOLS_VARIABLES_H

#include "opal_config.h"

#include "opal/mca/mca.h"

/** Register them under the name of `component`. */
void oriel_variables_register(const mca_base_component_t *component);

#endif /* ORIEL_OSC_TOOLS_VARIABLES_H */
