#!/usr/bin/env bash
# The Debian package builds, installs, works, also as a module, and leaves nothing when purged.
# All that happens in a throw-away overlay of this system.
# needs: all test/tools/served_by
# full: 1200
source test/tools/installed.bash

if [[ ${1-} != --inside ]]; then
    command -v apt-get >/dev/null || { echo "this is not Debian" && exit 77; }
    exec test/overlay "$0" --inside
fi

export DEBIAN_FRONTEND=noninteractive
tree=$scratch/package/oriel
mkdir -p "$tree"
config/list-sources | xargs -d '\n' cp -p --parents -t "$tree"
cd "$tree"
succeeds apt-get update
succeeds apt-get install -y --no-install-recommends dpkg-dev environment-modules
succeeds apt-get build-dep -y --no-install-recommends .
succeeds env -u WERROR dpkg-buildpackage --build=binary --no-sign
cd ..
rm -rf "$tree"

# dpkg refuses to overwrite a file of another package.
succeeds apt-get install -y --no-install-recommends ./oriel_*.deb
version=$(dpkg-query --show --showformat='${Version}' oriel)
succeeds /usr/bin/orielrun --version
output_has "Oriel $version,"
succeeds dpkg-query --status oriel
output_has "openmpi-bin (>= $OMPI_VERSION)"
succeeds "$MPIRUN" --mca osc rdma -n 2 "$served_by"
output_is $'served by the host\nserved by the host'
installation_works /usr
succeeds /usr/bin/orielrun --check

# module_works PREFIX: loading gives what orielrun --env does, and unloading undoes it.
module_works() (
    local before expected
    settings() { env | grep -E '^(OMPI|PMIX)_MCA_' | sort; }
    # shellcheck source=/dev/null
    source /usr/share/modules/init/bash
    module use "$1/share/modules/modulefiles"
    before=$(settings)
    expected=$(eval "$("$1/bin/orielrun" --env)" && settings)
    module load oriel
    [[ $(command -v orielrun) -ef $1/bin/orielrun ]] || fail "orielrun is not in PATH"
    succeeds settings
    output_is "$expected"
    succeeds "$MPIRUN" --mca osc rdma -n 2 "$served_by"
    output_is_from_oriel
    module unload oriel
    succeeds settings
    output_is "$before"
)
module_works /usr

succeeds apt-get purge -y oriel
succeeds find /usr/bin /usr/lib /usr/share/{doc,man,modules} -name 'oriel*'
output_is ''

succeeds make -C "$build" install prefix="$scratch/my [prefix]"
module_works "$scratch/my [prefix]"
