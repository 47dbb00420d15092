# See loader.h. It warns once however often the components are opened, hence nodelete.
loader_library = lib/oriel/liboriel_loader.so
component_PROGRAMS += lib/oriel/liboriel_loader.so

lib_oriel_liboriel_loader_so_SOURCES = %D%/loader.c %D%/loader.h
lib_oriel_liboriel_loader_so_SHORTNAME = loader
lib_oriel_liboriel_loader_so_CFLAGS = $(AM_CFLAGS)
lib_oriel_liboriel_loader_so_LDFLAGS = $(AM_LDFLAGS) -Wl,-z,nodelete -Wl,-soname,liboriel_loader.so
lib_oriel_liboriel_loader_so_LDADD = -ldl

$(lib_oriel_liboriel_loader_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

# The files that Open MPI opens. Each component's Makefile.am adds its FRAMEWORK_NAME to `entries`.
entries = hook_oriel
entry_files = $(entries:%=lib/oriel/mca_%.so)
component_SCRIPTS += $(entry_files)
CLEANFILES += $(entry_files)

entry_library = liboriel_$*.so
lib/oriel/mca_hook_oriel.so: entry_library =

lib/oriel/mca_%.so: $(srcdir)/%D%/entry.c $(loader_library)
	$(AM_V_CCLD)$(CC) $(DEFS) $(AM_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) \
	    -DFRAMEWORK='"$(word 1,$(subst _, ,$*))"' -DNAME='"$(word 2,$(subst _, ,$*))"' \
	    -DLIBRARY='"$(entry_library)"' $(AM_LDFLAGS) $(LDFLAGS) -o $@.new $< $(loader_library) \
	    -ldl && mv -f $@.new $@
