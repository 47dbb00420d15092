# Test programs are built on demand: test/run asks for those that the chosen tests need.

test_headers = $(wildcard $(srcdir)/test/*/*.h $(srcdir)/test/*/support/*.h)

# Unit tests: test/SANITIZER/NAME, from test/unit/NAME.c and the code that needs no Open MPI.
unit_sources = $(filter-out opal/mca/common/oriel/compat/%,$(filter %.c,$(common_sources))) \
    $(addprefix opal/mca/common/oriel/compat/,linker.c imports.c) \
    $(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/test/unit/support/*.c))
unit_inputs = $(filter %.h,$(common_sources)) $(test_headers) $(flag_inputs)
unit_compile = $(CC) $(DEFS) -I$(srcdir) $(language) -O1 -g -fno-omit-frame-pointer
asan_flags = -DORIEL_ENABLE_DEBUG=1 -fsanitize=address,undefined -fno-sanitize-recover=all
tsan_flags = -DORIEL_ENABLE_DEBUG=1 -fsanitize=thread
asan_objects = $(unit_sources:%.c=test/asan/%.o)
tsan_objects = $(unit_sources:%.c=test/tsan/%.o)

$(asan_objects): test/asan/%.o: %.c $(unit_inputs)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(unit_compile) $(asan_flags) -c -o $@ $<

$(tsan_objects): test/tsan/%.o: %.c $(unit_inputs)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(unit_compile) $(tsan_flags) -c -o $@ $<

test/asan/%: $(srcdir)/test/unit/%.c $(asan_objects) $(unit_inputs)
	$(AM_V_CCLD)$(unit_compile) $(asan_flags) -o $@ $< $(asan_objects) -lm

test/tsan/%: $(srcdir)/test/unit/%.c $(tsan_objects) $(unit_inputs)
	$(AM_V_CCLD)$(unit_compile) $(tsan_flags) -o $@ $< $(tsan_objects) -lm

# The message transport on the rig, whose mocks stand in for the files that call the host.
mocked_sources = $(addprefix ompi/mca/osc/rdma/,transport/message/wire.c datatype/datatype.c \
    base/error.c datatype/predefined.c base/progress.c)
linked_sources = $(addprefix ompi/mca/osc/rdma/,base/%.c sync/%.c datatype/%.c region/%.c frag/%.c \
    accelerator/apply.c accelerator/copy.c accelerator/exports.c transport/message/%.c \
    transport/peer.c transport/window.c)
rig_sources = $(filter-out $(mocked_sources),$(filter $(linked_sources),$(osc_rdma_sources))) \
    $(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/test/rig/*.c))
rig_inputs = $(filter %.h,$(osc_rdma_sources)) $(unit_inputs)
rig_objects = $(rig_sources:%.c=test/asan/%.o)
wire_object = test/asan/ompi/mca/osc/rdma/transport/message/wire.o
rig_compile = $(unit_compile) $(AM_CPPFLAGS) $(asan_flags)

$(rig_objects) $(wire_object): test/asan/%.o: %.c $(rig_inputs)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(rig_compile) -c -o $@ $<

test/asan/message_%: $(srcdir)/test/unit/message_%.c $(rig_objects) $(asan_objects) $(rig_inputs)
	$(AM_V_CCLD)$(rig_compile) -o $@ $< $(rig_objects) $(asan_objects) $(HOST_LIBS) -lm

# This one has the real wire, on a mock BTL of its own.
wire_objects = $(filter-out %/mock_wire.o,$(rig_objects)) $(wire_object) $(asan_objects)

test/asan/message_wire: $(srcdir)/test/unit/message_wire.c $(wire_objects) $(rig_inputs)
	$(AM_V_CCLD)$(rig_compile) -o $@ $< $(wire_objects) $(HOST_LIBS) -lm

# libFuzzer comes with clang.
fuzz_sources = $(rig_sources) $(unit_sources) test/fuzz/support/script.c
fuzz_objects = $(fuzz_sources:%.c=test/fuzz/objects/%.o)
fuzz_compile = clang $(DEFS) $(AM_CPPFLAGS) -std=c11 -pthread -O1 -g $(asan_flags)

$(fuzz_objects): test/fuzz/objects/%.o: %.c $(rig_inputs)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(fuzz_compile) \
	    $(if $(filter ompi/%,$*),-fsanitize=fuzzer-no-link) -c -o $@ $<

test/fuzz/message test/fuzz/message_seeds: %: %.c $(fuzz_objects) $(rig_inputs)
	$(AM_V_CCLD)$(fuzz_compile) -fsanitize=fuzzer$(if $(filter %_seeds,$@),-no-link) \
	    -o $@ $< $(fuzz_objects) $(HOST_LIBS) -lm

CLEANFILES += $(fuzz_objects) test/fuzz/message test/fuzz/message_seeds

# MPI tests are built as an application would be, and linked with the harness.
mpi_compile = $(MPICC) -O2 -g -pthread -Wall -Wextra -Werror -I$(srcdir)/test/mpi
harness_objects = $(patsubst $(srcdir)/%.c,%.o,$(wildcard $(srcdir)/test/mpi/support/*.c))
mpi_tests = $(patsubst $(srcdir)/%.c,%,$(wildcard $(srcdir)/test/mpi/*.c $(srcdir)/test/cases/*.c))

$(harness_objects): %.o: %.c $(test_headers) $(flag_inputs)
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(mpi_compile) -c -o $@ $<

$(mpi_tests): %: %.c $(harness_objects) $(test_headers) $(flag_inputs)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(mpi_compile) -o $@ $< $(harness_objects) -lm

# The benchmarks and the tool tests' helpers stand alone.
standalone = $(patsubst $(srcdir)/%.c,%,$(wildcard $(srcdir)/test/bench/*.c $(srcdir)/test/tools/*.c))

$(standalone): %: %.c $(test_headers) $(flag_inputs)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(MPICC) -D_GNU_SOURCE $(language) -O2 -o $@ $<

CLEANFILES += $(harness_objects) $(mpi_tests) $(standalone)

clean-local:
	rm -rf test/asan test/tsan

# For clang-tidy and editors.
compile_flags.txt: Makefile
	$(AM_V_GEN)printf '%s\n' $(DEFS) $(AM_CPPFLAGS) -I$(srcdir)/test/mpi -std=c11 >$@

CLEANFILES += compile_flags.txt

check-local:
	ORIEL_BUILD_DIR="$$PWD" python3 -B $(srcdir)/test/runner/main.py --no-lint $(CHECKS)
