# The launcher finds the components by their path relative to itself, which differs between the
# build directory and an installation with its own --bindir or --libdir.
noinst_SCRIPTS = bin/orielrun
CLEANFILES += bin/orielrun

# $(call write_orielrun,FILE,COMPONENTS) replaces FILE in one step, since it may be running.
write_orielrun = $(srcdir)/%D%/write_launcher "$(2)" >"$(1).new" && chmod 755 "$(1).new" \
    && mv -f "$(1).new" "$(1)"

bin/orielrun: $(srcdir)/%D%/orielrun.in $(srcdir)/%D%/write_launcher host.env
	$(AM_V_GEN)$(MKDIR_P) bin && $(call write_orielrun,$@,../lib/oriel)

# orielrun --check: a script and an MPI program, both beside the components.
component_DATA += lib/oriel/check.bash
component_PROGRAMS += lib/oriel/oriel-probe

lib/oriel/check.bash: $(srcdir)/%D%/check.bash
	$(AM_V_GEN)$(MKDIR_P) $(@D) && cp -f $< $@

lib_oriel_oriel_probe_SOURCES = $(probe_sources) opal/mca/rcache/oriel/monitor_userfaultfd.c \
    opal/mca/rcache/oriel/rcache_oriel_hooks.c
lib_oriel_oriel_probe_SHORTNAME = probe
lib_oriel_oriel_probe_CFLAGS = $(AM_CFLAGS)
lib_oriel_oriel_probe_LDFLAGS = -Wl,--as-needed -Wl,-rpath,'$$ORIGIN' $(HOST_RPATH)
lib_oriel_oriel_probe_LDADD = $(common_library) $(HOST_LIBS)

$(lib_oriel_oriel_probe_OBJECTS): $(flag_inputs) $(srcdir)/%D%/Makefile.am

modulefilesdir = $(datadir)/modules/modulefiles
modulefile = $(DESTDIR)$(modulefilesdir)/oriel/$(PACKAGE_VERSION)
heap_modulefile = $(DESTDIR)$(modulefilesdir)/oriel-shared-heap/$(PACKAGE_VERSION)

# Several builds may share a prefix (config/choose-subfolder). Each has a launcher among its
# components. The one in bindir and the module file are of the last that was installed, and lead to
# the others.
component_DATA += lib/oriel/built-for

lib/oriel/built-for: host.env
	$(AM_V_GEN)$(MKDIR_P) $(@D) && . ./host.env \
	    && printf '%s\n' "$$OSC_NAME $$SETTINGS_PASS_A_SHELL $$MPIRUN" >$@

install-exec-local: spare-foreign-files
	$(MKDIR_P) "$(DESTDIR)$(bindir)" "$(DESTDIR)$(componentdir)" "$(DESTDIR)$(modulefilesdir)/oriel"
	$(call write_orielrun,$(DESTDIR)$(componentdir)/orielrun,.)
	components=$$(realpath -m --relative-to="$(DESTDIR)$(bindir)" "$(DESTDIR)$(componentdir)") \
	    && $(call write_orielrun,$(DESTDIR)$(bindir)/orielrun,$$components)
	$(srcdir)/%D%/write_modulefile "$(bindir)" "$(componentdir)" >"$(modulefile)"
	chmod 644 "$(modulefile)"
	$(MKDIR_P) "$(DESTDIR)$(modulefilesdir)/oriel-shared-heap"
	$(INSTALL_DATA) $(srcdir)/%D%/shared_heap.module "$(heap_modulefile)"

.PHONY: install-manual-page uninstall-orielrun
install-manual-page:
	$(MKDIR_P) "$(DESTDIR)$(mandir)/man1"
	$(INSTALL_DATA) $(srcdir)/%D%/orielrun.1 "$(DESTDIR)$(mandir)/man1"

uninstall-orielrun: spare-foreign-files
	rm -f "$(DESTDIR)$(componentdir)/orielrun"
	$(has_other_builds) \
	    || rm -f "$(DESTDIR)$(bindir)/orielrun" "$(modulefile)" "$(heap_modulefile)" \
	        "$(DESTDIR)$(mandir)/man1/orielrun.1"

installcheck-local:
	"$(DESTDIR)$(bindir)/orielrun" --check
