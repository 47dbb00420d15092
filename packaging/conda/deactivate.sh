# shellcheck shell=sh
if [ -n "${ORIEL_SELECTED_BY_CONDA-}" ]; then
    eval "$("$CONDA_PREFIX/bin/orielrun" --stock --env)"
    unset ORIEL_SELECTED_BY_CONDA
fi
