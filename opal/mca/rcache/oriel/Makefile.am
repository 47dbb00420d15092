entries += rcache_oriel
component_PROGRAMS += lib/oriel/liboriel_rcache_oriel.so

# The heaps and fork keep calling it after MPI_Finalize, hence nodelete.
lib_oriel_liboriel_rcache_oriel_so_SOURCES = $(rcache_sources)
lib_oriel_liboriel_rcache_oriel_so_SHORTNAME = rcache
lib_oriel_liboriel_rcache_oriel_so_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-plt
lib_oriel_liboriel_rcache_oriel_so_LDFLAGS = $(AM_LDFLAGS) -Wl,-z,nodelete
lib_oriel_liboriel_rcache_oriel_so_LDADD = $(common_library) $(HOST_LIBS)

$(lib_oriel_liboriel_rcache_oriel_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am
