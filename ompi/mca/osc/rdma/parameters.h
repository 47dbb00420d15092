/* The component's MCA parameters, with all those of the stock component. */
#ifndef ORIEL_OSC_PARAMETERS_H
#define ORIEL_OSC_PARAMETERS_H

#include "opal_config.h"

#include "opal/mca/mca.h"

/** Register them under the name of `component`, and fill in oriel_settings. */
void oriel_parameters_register(const mca_base_component_t *component);

#endif /* ORIEL_OSC_PARAMETERS_H */
