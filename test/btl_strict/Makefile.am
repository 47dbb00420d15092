# btl strict lies beside Oriel's components, where orielrun finds it, but is never installed.
# The patched fallocate and the fork handler outlive MPI_Finalize, hence nodelete.
strict_library = lib/oriel/libbtl_strict.so
noinst_PROGRAMS += lib/oriel/libbtl_strict.so

strict_entry = lib/oriel/mca_btl_strict.so
$(strict_entry): entry_library = $(notdir $(strict_library))

lib_oriel_libbtl_strict_so_SOURCES = $(strict_sources)
lib_oriel_libbtl_strict_so_SHORTNAME = strict
lib_oriel_libbtl_strict_so_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
lib_oriel_libbtl_strict_so_LDFLAGS = $(AM_LDFLAGS) -Wl,-z,nodelete
lib_oriel_libbtl_strict_so_LDADD = $(HOST_LIBS)
EXTRA_lib_oriel_libbtl_strict_so_DEPENDENCIES = $(srcdir)/config/sources.am

$(lib_oriel_libbtl_strict_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

# A folder that holds nothing else, for running Open MPI's own components over it.
strict_alone = %D%/alone/mca_btl_strict.so
noinst_DATA = $(strict_entry) $(strict_alone)
CLEANFILES += $(strict_entry) $(strict_alone)

$(strict_alone): $(strict_library)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ln -sfr $(strict_library) $@

# The programs that test/tools/strict_*.sh run.
strict_drivers = $(addprefix test/strict_checks/,extensions operations registration violations)
strict_support = $(srcdir)/test/strict_checks/check.c $(test_headers) $(flag_inputs)
strict_link = $(MKDIR_P) $(@D) \
    && $(MPICC) $(DEFS) $(AM_CPPFLAGS) $(language) -O2 -g -o $@ $(filter %.c,$^)
CLEANFILES += $(strict_drivers) test/strict_checks/stock

$(strict_drivers): %: %.c $(srcdir)/test/strict_checks/rig.c $(strict_support)
	$(AM_V_CCLD)$(strict_link) $(HOST_LIBS)

test/strict_checks/stock: $(srcdir)/test/strict_checks/stock.c $(strict_support)
	$(AM_V_CCLD)$(strict_link)

.PHONY: strict-checks
strict-checks: $(strict_alone) $(strict_drivers) test/strict_checks/stock
