# One Makefile for the whole tree. The build directory has the layout of an installation (bin/,
# lib/oriel/), so its orielrun works in place.

# Autoconf's PACKAGE_* macros would clash with the host's.
DEFS = -D_GNU_SOURCE -DORIEL_VERSION='"$(PACKAGE_VERSION)"'
# Open MPI's headers for Arm and POWER use typeof, which -std=c11 turns off.
AM_CPPFLAGS = -I$(top_srcdir) -Dtypeof=__typeof__ $(HOST_CPPFLAGS) \
    -idirafter $(top_srcdir)/opal/mca/common/oriel/compat/unshipped

# Its path may hold any character, so it never passes through make.
MPICC = "$$(. ./host.env && printf %s "$$MPICC")"

# test/run sets WERROR=-Werror.
warnings = -Wall -Wextra -Wmissing-prototypes -Wstrict-prototypes -Wshadow $(WERROR)
language = -std=c11 -pthread $(warnings)
AM_CFLAGS = $(language) -O2 -fPIC

# Shared objects are Automake "programs": Libtool would tie them to their installed path.
componentdir = $(libdir)/oriel$(shell $(srcdir)/config/choose-subfolder "$(DESTDIR)$(libdir)/oriel")
component_PROGRAMS =
component_SCRIPTS =
component_DATA =
noinst_PROGRAMS =
# glibc's loader reads 16 bytes after the '$', which valgrind 3.19 would report in every job. The
# slashes give it that many, and it drops them.
origin_rpath = -Wl,-rpath,'$$ORIGIN//////////'
AM_LDFLAGS = -shared -Wl,--as-needed -Wl,-z,defs $(origin_rpath)

CLEANFILES = $(component_DATA)

include config/sources.am
include ompi/mca/common/compat/Makefile.am
include opal/mca/common/oriel/Makefile.am
include opal/mca/common/shared_heap/Makefile.am
include opal/mca/mpool/oriel/Makefile.am
include opal/mca/rcache/oriel/Makefile.am
include ompi/mca/osc/rdma/Makefile.am
include ompi/tools/orielrun/Makefile.am
include config/distribution.am
include examples/Makefile.am
include test/Makefile.am
include test/rcache/Makefile.am
include test/btl_strict/Makefile.am
include test/gpu/Makefile.am
include test/xpmem/Makefile.am
include test/verbs/Makefile.am
include test/bench/applications/Makefile.am
include opal/mca/btl/ucp/Makefile.am
include opal/mca/btl/verbs/Makefile.am

# What sets the flags, and what lists the sources.
flag_inputs = config.status $(srcdir)/Makefile.am
$(component_PROGRAMS): $(srcdir)/config/sources.am
