# The name of its file depends on the host, which Automake cannot express for a program.
noinst_PROGRAMS += lib/osc.so
entries += osc_$(OSC_NAME)
osc_library = lib/oriel/liboriel_osc_$(OSC_NAME).so
component_SCRIPTS += $(osc_library)
CLEANFILES += $(osc_library)

$(osc_library): lib/osc.so
	$(AM_V_GEN)ln -f lib/osc.so $@

lib_osc_so_SOURCES = $(osc_rdma_sources)
lib_osc_so_SHORTNAME = osc
# Outside loops, vectors only join fields that were just stored one by one, and such a load stalls.
lib_osc_so_CFLAGS = $(AM_CFLAGS) -O3 -fno-tree-slp-vectorize -fvisibility=hidden -fno-plt \
    -falign-functions=64 -falign-loops=32
lib_osc_so_LDADD = $(common_library) $(HOST_LIBS) -ldl -lm
EXTRA_lib_osc_so_DEPENDENCIES = $(srcdir)/config/sources.am

$(lib_osc_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

# The component looks for its help texts beside itself.
component_DATA += $(patsubst $(srcdir)/%D%/%,lib/oriel/%,$(wildcard $(srcdir)/%D%/help-*.txt))

lib/oriel/help-%.txt: $(srcdir)/%D%/help-%.txt
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp $< $@
