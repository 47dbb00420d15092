if HAVE_UCX
entries += btl_ucp
component_PROGRAMS += lib/oriel/liboriel_btl_ucp.so lib/oriel/liboriel_ucp.so
endif

lib_oriel_liboriel_btl_ucp_so_SOURCES = %D%/component.c %D%/selection.c
lib_oriel_liboriel_btl_ucp_so_SHORTNAME = ucp
lib_oriel_liboriel_btl_ucp_so_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
lib_oriel_liboriel_btl_ucp_so_LDADD = $(common_library) $(HOST_LIBS) -ldl

# The driver: only this links to UCX.
lib_oriel_liboriel_ucp_so_SOURCES = $(ucp_driver_sources) %D%/selection.c %D%/key_cache.c
lib_oriel_liboriel_ucp_so_SHORTNAME = driver
lib_oriel_liboriel_ucp_so_CFLAGS = $(AM_CFLAGS) $(UCX_CPPFLAGS) -fvisibility=hidden -fno-plt
lib_oriel_liboriel_ucp_so_LDADD = $(common_library) $(UCX_LIBS) $(HOST_LIBS)

$(lib_oriel_liboriel_btl_ucp_so_OBJECTS) $(lib_oriel_liboriel_ucp_so_OBJECTS): $(flag_inputs) \
    $(srcdir)/%D%/Makefile.am

# The unit tests test/unit/ucp_NAME.c get NAME.c, which needs neither Open MPI nor UCX.
test/asan/ucp_%: $(srcdir)/test/unit/ucp_%.c $(srcdir)/%D%/%.c $(srcdir)/%D%/%.h $(asan_objects)
	$(AM_V_CCLD)$(unit_compile) $(asan_flags) -o $@ $(filter-out %.h,$^) -lm

# Test programs that call into Open MPI and Oriel.
btl_tests = test/ucp/btl_hazard test/ucp/calls

$(btl_tests): %: %.c $(common_library)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(DEFS) $(AM_CPPFLAGS) $(language) -O2 -g -o $@ $^ \
	    -Wl,-rpath,'$$ORIGIN/../../lib/oriel' $(HOST_RPATH) $(HOST_LIBS) -ldl

CLEANFILES += $(btl_tests)
