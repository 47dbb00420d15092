# The state that the components share. MPI_Finalize unloads them while pool memory may still be in
# use, hence nodelete.
common_library = lib/oriel/liboriel_common.so
component_PROGRAMS += lib/oriel/liboriel_common.so

lib_oriel_liboriel_common_so_SOURCES = $(common_sources)
lib_oriel_liboriel_common_so_SHORTNAME = common
lib_oriel_liboriel_common_so_CFLAGS = $(AM_CFLAGS) -fno-plt -fno-semantic-interposition
lib_oriel_liboriel_common_so_LDFLAGS = $(AM_LDFLAGS) -Wl,-z,nodelete -Wl,-soname,liboriel_common.so
lib_oriel_liboriel_common_so_LDADD = $(HOST_LIBS) -ldl

$(lib_oriel_liboriel_common_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

# An empty library, which compat/linker.c loads to see where the dynamic linker counts its loads.
component_DATA += lib/oriel/liboriel_marker.so

lib/oriel/liboriel_marker.so: $(flag_inputs)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(LDFLAGS) -shared -fPIC -o $@ -x c /dev/null
