# The programs that test/tools/verbs_*.sh run in the guest. Some stand in for calls of libibverbs.
verbs_windows = test/verbs/memory test/verbs/gpu
verbs_flags = $(VERBS_CPPFLAGS) -rdynamic -Wl,--no-as-needed $(VERBS_LIBS)
CLEANFILES += $(verbs_windows) test/verbs/btl

$(verbs_windows): %: %.c $(harness_objects) $(test_headers) $(flag_inputs) | $(standin)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(mpi_compile) -D_GNU_SOURCE -o $@ $< $(harness_objects) \
	    $(verbs_flags) -lm

test/verbs/btl: $(srcdir)/test/verbs/btl.c $(srcdir)/test/strict_checks/rig.c $(strict_support)
	$(AM_V_CCLD)$(strict_link) $(verbs_flags) $(HOST_LIBS)

.PHONY: verbs-checks
if HAVE_VERBS
verbs-checks: $(verbs_windows) test/verbs/btl test/strict_checks/extensions
else
verbs-checks:
endif
