# The stand-in for libxpmem, which is never installed.
xpmem_standin = test/xpmem/libxpmem.so.0

$(xpmem_standin): $(srcdir)/test/xpmem/library.c $(srcdir)/opal/mca/common/oriel/shmem/xpmem_api.h \
    $(flag_inputs)
	$(AM_V_CCLD)$(MKDIR_P) $(@D) && $(CC) $(DEFS) -I$(srcdir) $(language) -O2 -g -shared -fPIC \
	    -ftls-model=initial-exec -Wl,-z,now,-soname,$(@F) -o $@ $<

test/mpi/xpmem: | $(xpmem_standin)

CLEANFILES += $(xpmem_standin)
