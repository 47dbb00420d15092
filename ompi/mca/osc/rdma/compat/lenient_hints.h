/* The host parses accumulate_ops and accumulate_order before any component sees them, and refuses
 * the window for a stray space or an unknown value. The manual promises that every key is read in
 * any spelling and that an invalid value is ignored, and only these parsers run early enough.
 *
 * Its parsers are made after osc_init, so they are changed at the end of MPI_Init. Include this in
 * one file only.
 */
#ifndef ORIEL_OSC_COMPAT_LENIENT_HINTS_H
#define ORIEL_OSC_COMPAT_LENIENT_HINTS_H

#include "ompi_config.h"

#include "ompi/mca/hook/base/base.h"
#include "ompi/win/win.h"

static mca_base_var_enum_vfs_fn_t oriel_compat_parse_ops, oriel_compat_parse_order;

/* On failure the host's parsers leave the default in `value`. */
static inline int oriel_compat_parse_leniently(mca_base_var_enum_t *hint, const char *text,
                                               int *value)
{
    (void) (hint == ompi_win_accumulate_ops ? oriel_compat_parse_ops
                                            : oriel_compat_parse_order)(hint, text, value);
    return OPAL_SUCCESS;
}

static inline void oriel_compat_wrap_parsers(int argc, char **argv, int requested, int *provided)
{
    (void) argc, (void) argv, (void) requested, (void) provided;
    oriel_compat_parse_ops = ompi_win_accumulate_ops->value_from_string;
    oriel_compat_parse_order = ompi_win_accumulate_order->super.value_from_string;
    ompi_win_accumulate_ops->value_from_string = oriel_compat_parse_leniently;
    ompi_win_accumulate_order->super.value_from_string = oriel_compat_parse_leniently;
}

static ompi_hook_base_component_t oriel_compat_hints_hook = {.hookm_mpi_init_bottom =
                                                                 oriel_compat_wrap_parsers};

static inline void oriel_compat_lenient_hints_init(void)
{
    ompi_hook_base_register_callbacks(&oriel_compat_hints_hook);
}

static inline void oriel_compat_lenient_hints_finalize(void)
{
    ompi_hook_base_deregister_callbacks(&oriel_compat_hints_hook);
}

#endif /* ORIEL_OSC_COMPAT_LENIENT_HINTS_H */
