# The examples are plain MPI programs, built on demand: make examples/NAME.
examples/%: $(srcdir)/examples/%.c
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(MPICC) $(language) -O2 -o $@ $<

CLEANFILES += $(patsubst $(srcdir)/%.c,%,$(wildcard $(srcdir)/examples/*.c))
