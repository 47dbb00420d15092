# The launcher finds the components by their path relative to itself, which differs between the
# build directory and an installation with its own --bindir or --libdir.
noinst_SCRIPTS = bin/orielrun
CLEANFILES += bin/orielrun

orielrun_template = $(srcdir)/%D%/orielrun.in

# $(call write_orielrun,FILE,COMPONENTS) replaces FILE in one step, since it may be running.
write_orielrun = $(SED) \
    -e "s|[@]COMPONENTS@|$(2)|" \
    -e 's|[@]MPIRUN@|$(MPIRUN)|' \
    -e 's|[@]MPIRUN_OPTIONS_1@|$(MPIRUN_OPTIONS_1)|' \
    -e 's|[@]MPIRUN_OPTIONS_2@|$(MPIRUN_OPTIONS_2)|' \
    -e 's|[@]OMPI_VERSION@|$(OMPI_VERSION)|' \
    -e 's|[@]OSC_NAME@|$(OSC_NAME)|' \
    -e 's|[@]PMIX_COMPONENT_PATH@|$(PMIX_COMPONENT_PATH)|' \
    -e 's|[@]PACKAGE_VERSION@|$(PACKAGE_VERSION)|' \
    $(orielrun_template) >"$(1).new" && chmod 755 "$(1).new" && mv -f "$(1).new" "$(1)"

bin/orielrun: $(orielrun_template) Makefile
	$(AM_V_GEN)$(MKDIR_P) bin && $(call write_orielrun,$@,../lib/oriel)

install-exec-local:
	$(MKDIR_P) "$(DESTDIR)$(bindir)"
	components=$$(realpath -m --relative-to="$(DESTDIR)$(bindir)" "$(DESTDIR)$(componentdir)") \
	    && $(call write_orielrun,$(DESTDIR)$(bindir)/orielrun,$$components)

uninstall-local:
	rm -f "$(DESTDIR)$(bindir)/orielrun"
