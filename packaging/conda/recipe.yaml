# rattler-build build --recipe packaging/conda --channel conda-forge
context:
  version: 0.1.0

package:
  name: oriel
  version: ${{ version }}

source:
  path: ../..

build:
  number: 0
  string: openmpi${{ openmpi | replace(".", "_") }}_${{ hash }}
  skip: not linux
  script:
    env:
      ORIEL_MIRROR: ${{ env.get("ORIEL_MIRROR", default="") }}
    content:
      - config/install --prefix="$PREFIX" --with-ompi="$PREFIX" --jobs="$CPU_COUNT"
      - install -Dm644 packaging/conda/activate.sh "$PREFIX/etc/conda/activate.d/oriel.sh"
      - install -Dm644 packaging/conda/deactivate.sh "$PREFIX/etc/conda/deactivate.d/oriel.sh"

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ stdlib("c") }}
    - autoconf
    - automake
    - curl
    - make
    - perl
    - pkg-config
  host:
    - openmpi ==${{ openmpi }}
    - libevent
    - libhwloc
    - if: match(openmpi, ">=5")
      then: libpmix
    - rdma-core
    - ucx
  run:
    # Oriel serves only the release that it was built for.
    - openmpi ==${{ openmpi }}

tests:
  - script:
      - mpirun -n 2 --oversubscribe --allow-run-as-root python packaging/conda/served_by.py
    files:
      source:
        - packaging/conda/served_by.py
    requirements:
      run:
        - mpi4py

about:
  summary: Fast one-sided communication for Open MPI
  license: BSD-3-Clause
  license_file: LICENSE
