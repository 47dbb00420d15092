# Test programs are built on demand: test/run asks for those that the chosen tests need.

test_headers = $(wildcard $(srcdir)/test/*/*.h $(srcdir)/test/*/support/*.h)

# Unit tests: test/SANITIZER/NAME, from test/unit/NAME.c and the code that needs no Open MPI.
unit_sources = $(filter-out opal/mca/common/oriel/host/%,$(filter %.c,$(common_sources))) \
    $(patsubst $(srcdir)/%,%,$(wildcard $(srcdir)/test/unit/support/*.c))
unit_inputs = $(filter %.h,$(common_sources)) $(test_headers) $(flag_inputs)
unit_compile = $(CC) $(DEFS) -I$(srcdir) $(language) -O1 -g -fno-omit-frame-pointer
asan_flags = -fsanitize=address,undefined -fno-sanitize-recover=all
tsan_flags = -fsanitize=thread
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

$(standalone): %: %.c $(flag_inputs)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(MPICC) -D_GNU_SOURCE $(language) -O2 -o $@ $<

CLEANFILES += $(harness_objects) $(mpi_tests) $(standalone)

clean-local:
	rm -rf test/asan test/tsan

# For clang-tidy and editors.
compile_flags.txt: Makefile
	$(AM_V_GEN)printf '%s\n' $(DEFS) $(AM_CPPFLAGS) -I$(srcdir)/test/mpi -std=c11 >$@

CLEANFILES += compile_flags.txt

check-local:
	ORIEL_BUILD_DIR="$$PWD" python3 -B $(srcdir)/test/runner/main.py --no-lint
