component_PROGRAMS += lib/oriel/mca_osc_rdma.so

lib_oriel_mca_osc_rdma_so_SOURCES = $(osc_rdma_sources)
lib_oriel_mca_osc_rdma_so_SHORTNAME = osc
lib_oriel_mca_osc_rdma_so_CFLAGS = $(AM_CFLAGS) -O3 -fvisibility=hidden -fno-plt
lib_oriel_mca_osc_rdma_so_LDADD = $(common_library) $(HOST_LIBS) -ldl -lm

$(lib_oriel_mca_osc_rdma_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

# The component looks for its help texts beside itself.
component_DATA += $(patsubst $(srcdir)/%D%/%,lib/oriel/%,$(wildcard $(srcdir)/%D%/help-*.txt))

lib/oriel/help-%.txt: $(srcdir)/%D%/help-%.txt
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp $< $@
