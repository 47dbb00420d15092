# Selects Oriel for this environment's jobs, unless the user has chosen an osc.
# shellcheck shell=sh
if [ -z "${OMPI_MCA_osc-}" ]; then
    eval "$("$CONDA_PREFIX/bin/orielrun" --env)"
    export ORIEL_SELECTED_BY_CONDA=1
fi
