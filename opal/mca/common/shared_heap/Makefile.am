# The shared heap: the library, and the program that preloads it into each rank.
if HAVE_JEMALLOC
component_PROGRAMS += lib/oriel/liboriel_shared_heap.so lib/oriel/oriel-shared-heap
endif

lib_oriel_liboriel_shared_heap_so_SOURCES = $(shared_heap_sources) \
    opal/mca/common/oriel/system.c opal/mca/common/oriel/shmem/segment_file.c \
    opal/mca/common/oriel/shmem/huge_pages.c
lib_oriel_liboriel_shared_heap_so_SHORTNAME = heap
lib_oriel_liboriel_shared_heap_so_CFLAGS = $(AM_CFLAGS) $(JEMALLOC_CPPFLAGS) -fvisibility=hidden \
    -ftls-model=initial-exec -fno-builtin-malloc -fno-builtin-free
# start.c says why it is initialized first.
lib_oriel_liboriel_shared_heap_so_LDFLAGS = -shared -static-libgcc -Wl,--as-needed,-z,defs \
    -Wl,-z,now,-z,initfirst,--exclude-libs,ALL
lib_oriel_liboriel_shared_heap_so_LDADD = lib/jemalloc.a -lm -ldl

$(lib_oriel_liboriel_shared_heap_so_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

# A hidden copy of jemalloc, with its standard functions renamed. The shared library would bring
# operator new and the system's libstdc++ into the program, and be mixed up with a program's own.
jemalloc_renamed = malloc calloc realloc free posix_memalign aligned_alloc memalign valloc pvalloc \
    malloc_usable_size malloc_conf
lib/jemalloc.a: $(JEMALLOC_ARCHIVE) $(srcdir)/%D%/Makefile.am
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(OBJCOPY) --strip-debug \
	    $(foreach name,$(jemalloc_renamed),--redefine-sym $(name)=je_$(name)) $< $@

CLEANFILES += lib/jemalloc.a

lib_oriel_oriel_shared_heap_SOURCES = ompi/tools/orielrun/shared_heap.c
lib_oriel_oriel_shared_heap_LDFLAGS =
