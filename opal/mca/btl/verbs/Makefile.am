if HAVE_VERBS
entries += btl_verbs
component_PROGRAMS += lib/oriel/liboriel_btl_verbs.so
endif

lib_oriel_liboriel_btl_verbs_so_SOURCES = $(verbs_sources)
lib_oriel_liboriel_btl_verbs_so_SHORTNAME = verbs
lib_oriel_liboriel_btl_verbs_so_CFLAGS = $(AM_CFLAGS) $(VERBS_CPPFLAGS) -fvisibility=hidden -fno-plt
lib_oriel_liboriel_btl_verbs_so_LDADD = $(common_library) $(VERBS_LIBS) $(HOST_LIBS) -ldl

$(lib_oriel_liboriel_btl_verbs_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

# The unit tests test/unit/verbs_NAME.c get NAME.c, which needs neither Open MPI nor libibverbs.
test/asan/verbs_%: $(srcdir)/test/unit/verbs_%.c $(srcdir)/%D%/%.c $(srcdir)/%D%/%.h $(asan_objects)
	$(AM_V_CCLD)$(unit_compile) $(asan_flags) -o $@ $(filter-out %.h,$^) -lm
