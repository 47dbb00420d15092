# The unit tests test/unit/rcache_*.c also get the part of the rcache that needs no Open MPI.
rcache_unit_sources = test/rcache/device.c \
    $(filter-out opal/mca/rcache/oriel/rcache_oriel_%,$(filter %.c,$(rcache_sources)))
rcache_unit_inputs = $(filter %.h,$(rcache_sources)) $(unit_inputs)
rcache_asan_objects = $(rcache_unit_sources:%.c=test/asan/%.o)
rcache_tsan_objects = $(rcache_unit_sources:%.c=test/tsan/%.o)

$(rcache_asan_objects): test/asan/%.o: %.c $(rcache_unit_inputs)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(unit_compile) $(asan_flags) -c -o $@ $<

$(rcache_tsan_objects): test/tsan/%.o: %.c $(rcache_unit_inputs)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(unit_compile) $(tsan_flags) -c -o $@ $<

test/asan/rcache_%: $(srcdir)/test/unit/rcache_%.c $(rcache_asan_objects) $(asan_objects)
	$(AM_V_CCLD)$(unit_compile) $(asan_flags) -o $@ $^ -lm

test/tsan/rcache_%: $(srcdir)/test/unit/rcache_%.c $(rcache_tsan_objects) $(tsan_objects)
	$(AM_V_CCLD)$(unit_compile) $(tsan_flags) -o $@ $^ -lm

# These call the host's rcache framework, as a BTL does.
rcache_drivers = test/rcache/interface test/rcache/releases

$(rcache_drivers): %: %.c $(srcdir)/test/rcache/driver.c $(test_headers) $(flag_inputs)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(DEFS) $(AM_CPPFLAGS) $(language) -O2 -g \
	    -o $@ $(filter %.c,$^) $(HOST_LIBS)

test/bench/rcache_hit: MPICC += $(HOST_CPPFLAGS) -Wl,--no-as-needed $(HOST_LIBS)

CLEANFILES += $(rcache_drivers)
