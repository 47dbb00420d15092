# btl strict lies beside Oriel's components, where orielrun finds it, but is never installed.
# The patched fallocate and the fork handler outlive MPI_Finalize, hence nodelete.
strict_library = lib/oriel/mca_btl_strict.so
noinst_PROGRAMS = lib/oriel/mca_btl_strict.so

lib_oriel_mca_btl_strict_so_SOURCES = $(strict_sources)
lib_oriel_mca_btl_strict_so_SHORTNAME = strict
lib_oriel_mca_btl_strict_so_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden
lib_oriel_mca_btl_strict_so_LDFLAGS = $(AM_LDFLAGS) -Wl,-z,nodelete
lib_oriel_mca_btl_strict_so_LDADD = $(HOST_LIBS)
EXTRA_lib_oriel_mca_btl_strict_so_DEPENDENCIES = $(srcdir)/config/sources.am

$(lib_oriel_mca_btl_strict_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

# A folder that holds nothing else, for running Open MPI's own components over it.
strict_alone = %D%/alone/mca_btl_strict.so
noinst_DATA = $(strict_alone)
CLEANFILES += $(strict_alone)

$(strict_alone): $(strict_library)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && ln -sfr $(strict_library) $@
