#include "opal/mca/common/oriel/compat/parameter.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "opal/constants.h"
#include "opal/mca/base/mca_base_vari.h"

enum { TEXT_BYTES = 256 };

/* The size of a numeric parameter, and 0 for any other. */
static size_t width_of(const oriel_parameter_t *parameter)
{
    switch (parameter->type) {
    case MCA_BASE_VAR_TYPE_INT:
    case MCA_BASE_VAR_TYPE_UNSIGNED_INT:
        return parameter->choices == NULL ? sizeof(int) : 0;
    case MCA_BASE_VAR_TYPE_UNSIGNED_LONG:
    case MCA_BASE_VAR_TYPE_SIZE_T:
        return sizeof(size_t);
    default:
        return 0;
    }
}

/* The text that the user gave, or NULL. The command line reaches a process as its environment. */
static const char *text_of(const mca_base_var_t *variable)
{
    char name[TEXT_BYTES];
    (void) snprintf(name, sizeof name, "OMPI_MCA_%s", variable->mbv_full_name);
    const mca_base_var_file_value_t *in_file = variable->mbv_file_value;
    return in_file != NULL ? in_file->mbvfv_value : getenv(name);
}

static bool parse(const char *text, uint64_t *value)
{
    static const char units[] = "kmg";
    char *rest = NULL;
    errno = 0;
    *value = strtoull(text, &rest, 0);
    if (!isdigit((unsigned char) *text) || errno != 0) {
        return false;
    }
    if (*rest == '\0') {
        return true;
    }
    const char *unit = strchr(units, tolower((unsigned char) *rest++));
    return unit != NULL
           && (*rest == '\0' || strcasecmp(rest, "b") == 0 || strcasecmp(rest, "ib") == 0)
           && !__builtin_mul_overflow(*value, UINT64_C(1) << 10 * (unit - units + 1), value);
}

static bool is_valid(const oriel_parameter_t *parameter, const char *text)
{
    uint64_t value = 0;
    if (parameter->most == 0 && !parameter->power_of_two && strcmp(text, "-1") == 0) {
        return true; /* Open MPI's way to say "no limit" */
    }
    text += parameter->type == MCA_BASE_VAR_TYPE_INT && *text == '-';
    return parse(text, &value) && (parameter->most == 0 || value <= parameter->most)
           && (!parameter->power_of_two || (value & (value - 1)) == 0);
}

static void describe_values(const oriel_parameter_t *parameter, char *text, size_t room)
{
    const mca_base_var_enum_value_t *choices = parameter->choices;
    if (choices != NULL) {
        for (size_t i = 0, used = 0; choices[i].string != NULL && used < room; i++) {
            used += (size_t) snprintf(text + used, room - used, "%s%s", i == 0 ? "one of " : ", ",
                                      choices[i].string);
        }
    } else if (parameter->type == MCA_BASE_VAR_TYPE_BOOL) {
        (void) snprintf(text, room, "true or false");
    } else if (parameter->most != 0) {
        (void) snprintf(text, room, "a whole number up to %" PRIu64, parameter->most);
    } else {
        (void) snprintf(text, room,
                        parameter->power_of_two ? "a power of two" : "a whole number in its range");
    }
}

/* Once for each node. Open MPI's messages go by way of mpirun, which may lose them this early. */
static void complain(const oriel_parameter_t *parameter, const char *name, const char *text)
{
    const char *local_rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    char values[TEXT_BYTES] = "";
    if (local_rank == NULL || strcmp(local_rank, "0") == 0) {
        describe_values(parameter, values, sizeof values);
        (void) fprintf(stderr, "Oriel: ignoring %s: \"%s\" is not %s.\n", name, text, values);
    }
}

void oriel_parameter_register(const mca_base_component_t *component,
                              const oriel_parameter_t *parameter)
{
    mca_base_var_enum_t *choices = NULL;
    if (parameter->choices != NULL
        && mca_base_var_enum_create(parameter->name, parameter->choices, &choices)
               != OPAL_SUCCESS) {
        return;
    }
    size_t initial = 0;
    size_t width = width_of(parameter);
    memcpy(&initial, parameter->storage, width);
    int index = mca_base_component_var_register(component, parameter->name, parameter->help,
                                                parameter->type, choices, 0, 0, parameter->level,
                                                MCA_BASE_VAR_SCOPE_READONLY, parameter->storage);
    if (choices != NULL) {
        OBJ_RELEASE(choices);
    }
    bool is_refused = index < 0;
    const mca_base_var_t *variable = NULL;
    index = mca_base_var_find(component->mca_project_name, component->mca_type_name,
                              component->mca_component_name, parameter->name);
    if (index < 0 || mca_base_var_get(index, &variable) != OPAL_SUCCESS) {
        return;
    }
    const char *text = text_of(variable);
    if (text != NULL && (is_refused || (width != 0 && !is_valid(parameter, text)))) {
        complain(parameter, variable->mbv_full_name, text);
        memcpy(parameter->storage, &initial, width);
    }
}
