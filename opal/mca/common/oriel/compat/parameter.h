/* MCA parameters whose bad values are reported. Open MPI itself reads "many" as the number 0. */
#ifndef ORIEL_COMPAT_PARAMETER_H
#define ORIEL_COMPAT_PARAMETER_H

#include "opal_config.h"

#include "opal/mca/base/mca_base_var.h"

typedef struct {
    const char *name;
    void *storage; /* holds the default, which a bad value leaves there */
    mca_base_var_type_t type;
    mca_base_var_info_lvl_t level;
    const char *help;
    const mca_base_var_enum_value_t *choices; /* of an int, ending with a NULL string; or NULL */
    uint64_t most;                            /* the largest value; 0 for whatever the type holds */
    bool power_of_two;                        /* the value must be one, or 0 */
} oriel_parameter_t;

/** Register it. A bad value gets one warning for each node, and leaves the default. */
void oriel_parameter_register(const mca_base_component_t *component,
                              const oriel_parameter_t *parameter);

#endif /* ORIEL_COMPAT_PARAMETER_H */
