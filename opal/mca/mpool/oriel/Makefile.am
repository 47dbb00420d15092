entries += mpool_oriel
component_PROGRAMS += lib/oriel/liboriel_mpool_oriel.so

lib_oriel_liboriel_mpool_oriel_so_SOURCES = $(mpool_sources)
lib_oriel_liboriel_mpool_oriel_so_SHORTNAME = mpool
lib_oriel_liboriel_mpool_oriel_so_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-plt
lib_oriel_liboriel_mpool_oriel_so_LDADD = $(common_library) $(HOST_LIBS)

$(lib_oriel_liboriel_mpool_oriel_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am
