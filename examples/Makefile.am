# The examples are plain MPI programs, built on demand: make examples/NAME.
examples/%: $(srcdir)/examples/%.c $(wildcard $(srcdir)/examples/*.h)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(MPICC) $(language) -O2 -o $@ $<

# With Debian's OpenCoarrays for Open MPI.
examples/%: $(srcdir)/examples/%.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && gfortran -std=f2008 -fcoarray=lib -O2 -o $@ $< -lcaf_openmpi

CLEANFILES += $(basename $(patsubst $(srcdir)/%,%, \
    $(wildcard $(srcdir)/examples/*.c $(srcdir)/examples/*.f90)))
