# The stand-in CUDA driver, which the device tests load by its path, and what goes with it.
standin = test/gpu/libcuda.so.1
standin_sources = $(wildcard $(srcdir)/test/gpu/driver/*.c)
gpu_inputs = $(srcdir)/opal/mca/common/oriel/accelerator/cuda_api.h $(srcdir)/test/gpu/driver/driver.h \
    $(test_headers) $(flag_inputs)
gpu_link = $(MKDIR_P) $(@D) && $(CC) $(DEFS) $(AM_CPPFLAGS) $(language) -O2 -g -o $@

$(standin): $(standin_sources) $(gpu_inputs)
	$(AM_V_CCLD)$(gpu_link) -shared -fPIC -fvisibility=hidden -Wl,-soname,$(@F) $(standin_sources)

$(filter test/mpi/device_%,$(mpi_tests)): | $(standin)

# Drivers that lack one call each.
lacking = $(foreach call,cuIpcOpenMemHandle_v2 cuMemcpy3DAsync_v2,test/gpu/without_$(call).so)

$(lacking): $(standin_sources) $(gpu_inputs)
	$(AM_V_CCLD)$(gpu_link) -O0 -shared -fPIC -fvisibility=hidden -Wl,-soname,libcuda.so.1 \
	    -D$(patsubst without_%.so,%,$(@F))=renamed $(standin_sources)

test/mpi/device_drivers: | $(lacking)

test/gpu/rules: $(srcdir)/test/gpu/rules.c $(standin) $(gpu_inputs)
	$(AM_V_CCLD)$(gpu_link) $< $(standin) -Wl,-rpath,'$$ORIGIN'

test/gpu/host_cache: $(srcdir)/test/gpu/host_cache.c $(common_library) $(standin) $(gpu_inputs)
	$(AM_V_CCLD)$(gpu_link) $< $(common_library) -Wl,-rpath,'$$ORIGIN/../../lib/oriel' $(HOST_LIBS)

test/gpu/mca_accelerator_standin.so: $(srcdir)/test/gpu/accelerator.c $(standin) $(gpu_inputs)
	$(AM_V_CCLD)$(gpu_link) -shared -fPIC $< $(standin) -Wl,-rpath,'$$ORIGIN' $(HOST_LIBS)

test/gpu/benchmark: $(srcdir)/test/gpu/benchmark.c $(harness_objects) $(standin) $(gpu_inputs)
	$(AM_V_CCLD)$(mpi_compile) -o $@ $< $(harness_objects) -lm

CLEANFILES += $(standin) $(lacking) \
    $(addprefix test/gpu/,rules host_cache mca_accelerator_standin.so benchmark)
