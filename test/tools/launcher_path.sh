#!/usr/bin/env bash
# A user's component path stays, between Oriel's and the host's.
# needs: all test/tools/served_by
source test/tools/common.bash

variable=OMPI_MCA_mca_base_component_path
effective=OMPI_MCA_opal_mca_base_component_path
ours=$build/lib/oriel
defaults=SYSTEM_DEFAULT:USER_DEFAULT
theirs="$scratch/it's \$HOME & \"more\""
mkdir "$theirs" "$scratch/other"
show=(-n 1 printenv "$effective")

succeeds "$orielrun" "${show[@]}"
output_is "$ours:$defaults"

succeeds env "$variable=$theirs" "$orielrun" "${show[@]}"
output_is "$ours:$theirs:$defaults"

for option in --mca -mca --gmca; do
    succeeds env "$variable=$scratch/other" \
        "$orielrun" --bind-to none "$option" mca_base_component_path "$theirs" "${show[@]}"
    output_is "$ours:$theirs:$defaults"
done

succeeds "$orielrun" -x "$variable=SYSTEM_DEFAULT:$theirs" "${show[@]}"
output_is "$ours:$theirs:$defaults"

if mpirun_takes_several_programs; then
    succeeds "$orielrun" -n 1 true : --mca mca_base_component_path "$theirs" "${show[@]}"
    output_is "$ours:$theirs:$defaults"
fi

# A missing directory would hide the host's own components.
succeeds "$orielrun" --mca mca_base_component_path "$scratch/absent:$theirs" "${show[@]}"
output_has "skipping $scratch/absent"
output_has "$ours:$theirs:$defaults"

# A path that is set after Oriel's is searched too.
mkdir "$scratch/oriel"
cp "$ours"/{lib*,mca_[homr]*}.so "$scratch/oriel"
succeeds env "$effective=$scratch/oriel:$defaults" "$variable=$build/test/btl_strict/alone" \
    "$MPIRUN" -n 1 --mca btl self,vader,strict "$served_by"
output_has 'served by Oriel'

# --env quotes for any shell, and using it twice adds nothing.
export "$variable=$theirs"
eval "$("$orielrun" --env)"
succeeds sh -c "$("$orielrun" --env); printenv $effective"
output_is "$ours:$theirs:$defaults"
