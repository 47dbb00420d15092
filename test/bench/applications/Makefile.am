# Built on demand, by test/bench/compare_applications, which installs their Debian packages.
applications = test/bench/applications
application_compile = $(MKDIR_P) $(@D) && $(MPICC) $(language) -O2 -g -o $@ $<

test/bench/applications/global_arrays: $(srcdir)/$(applications)/global_arrays.c
	$(AM_V_CCLD)$(application_compile) -lga-openmpi -larmci-openmpi \
	    -lscalapack-openmpi -llapack -lblas -lgfortran -lm

test/bench/applications/petsc: $(srcdir)/$(applications)/petsc.c
	$(AM_V_CCLD)$(application_compile) $$(pkg-config --cflags --libs petsc | sed 's/-I/-isystem /g')

test/bench/applications/coarrays: $(srcdir)/$(applications)/coarrays.f90
	$(AM_V_GEN)$(MKDIR_P) $(@D) && gfortran -std=f2008 -fcoarray=lib -O2 -g -o $@ $< -lcaf_openmpi

test/bench/applications/witness.so: $(srcdir)/test/suites/witness.c
	$(AM_V_CCLD)$(application_compile) -shared -fPIC -DFIRST_WINDOWS=16

CLEANFILES += $(addprefix $(applications)/,global_arrays petsc coarrays witness.so)
