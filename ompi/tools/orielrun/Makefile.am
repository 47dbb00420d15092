# The launcher finds the components by their path relative to itself, which differs between the
# build directory and an installation with its own --bindir or --libdir.
noinst_SCRIPTS = bin/orielrun
CLEANFILES += bin/orielrun

# $(call write_orielrun,FILE,COMPONENTS) replaces FILE in one step, since it may be running.
write_orielrun = $(srcdir)/%D%/write_launcher "$(2)" >"$(1).new" && chmod 755 "$(1).new" \
    && mv -f "$(1).new" "$(1)"

bin/orielrun: $(srcdir)/%D%/orielrun.in $(srcdir)/%D%/write_launcher host.env
	$(AM_V_GEN)$(MKDIR_P) bin && $(call write_orielrun,$@,../lib/oriel)

dist_man1_MANS = %D%/orielrun.1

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

install-exec-local:
	$(MKDIR_P) "$(DESTDIR)$(bindir)" "$(DESTDIR)$(modulefilesdir)/oriel"
	components=$$(realpath -m --relative-to="$(DESTDIR)$(bindir)" "$(DESTDIR)$(componentdir)") \
	    && $(call write_orielrun,$(DESTDIR)$(bindir)/orielrun,$$components)
	$(srcdir)/%D%/write_modulefile "$(bindir)" "$(componentdir)" >"$(modulefile)"
	chmod 644 "$(modulefile)"

.PHONY: uninstall-orielrun
uninstall-orielrun:
	rm -f "$(DESTDIR)$(bindir)/orielrun" "$(modulefile)"

installcheck-local:
	"$(DESTDIR)$(bindir)/orielrun" --check
