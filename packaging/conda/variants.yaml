# One package is built for each release that is listed.
openmpi:
  - 5.0.7
c_stdlib:
  - sysroot
# For memfd_create and userfaultfd.
c_stdlib_version:
  - "2.28"
