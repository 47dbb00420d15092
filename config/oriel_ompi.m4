dnl Checks of the Open MPI that Oriel is built for.

dnl ORIEL_OMPI_PROGRAM(VARIABLE, NAME)
dnl Debian's plain names may lead to MPICH, so the suffixed ones come first. VARIABLE_IN_QUOTES is
dnl the path as it must stand between single quotes. Neither goes into the Makefile.
AC_DEFUN([ORIEL_OMPI_PROGRAM], [
    AC_PATH_PROGS([$1], [$2.openmpi $2], [], [$oriel_ompi_path])
    AS_IF([test -z "$$1"],
          [AC_MSG_ERROR([found no $2 in $oriel_ompi_path.
Install Open MPI (Debian: libopenmpi-dev and openmpi-bin), or give its prefix: --with-ompi=PREFIX.])])
    oriel_quote="s/'/'\"'\"'/g"
    $1_IN_QUOTES=`AS_ECHO(["$$1"]) | $SED "$oriel_quote"`
    AC_SUBST([$1_IN_QUOTES])
    AM_SUBST_NOTMAKE([$1])
    AM_SUBST_NOTMAKE([$1_IN_QUOTES])
])

dnl Each series of Open MPI that Oriel supports has a file of facts, which is sourced here.
AC_DEFUN([ORIEL_READ_SERIES], [
    oriel_hosts=$srcdir/opal/mca/common/oriel/compat
    OMPI_SERIES=${OMPI_VERSION%.*}
    AS_IF([test ! -f "$oriel_hosts/$OMPI_SERIES.env"], [
        oriel_known=`cd "$oriel_hosts" && echo *.env | $SED 's/\.env//g; s/ / or /g'`
        AC_MSG_ERROR([Open MPI $OMPI_VERSION is not supported: Oriel needs $oriel_known.
Choose another with --with-ompi=PREFIX.])])
    . "$oriel_hosts/$OMPI_SERIES.env"
    AC_SUBST([OMPI_SERIES])
    AC_SUBST([OSC_NAME])
    AC_SUBST([SETTINGS_PASS_A_SHELL])
    AC_SUBST([CONFIG_STATUS_DEPENDENCIES], ['$(srcdir)/opal/mca/common/oriel/compat/$(OMPI_SERIES).env'])
])

dnl Sets oriel_ompi_path to the first directory in PATH that has an mpicc.
AC_DEFUN([ORIEL_SEARCH_PATH], [
    oriel_ompi_path=$PATH oriel_saved_IFS=$IFS IFS=:
    for oriel_dir in $PATH; do
        AS_IF([test -x "$oriel_dir/mpicc" || test -x "$oriel_dir/mpicc.openmpi"],
              [oriel_ompi_path=`cd "$oriel_dir" && pwd`; break])
    done
    IFS=$oriel_saved_IFS
])

dnl Sets MPICC, MPIRUN, OMPI_VERSION, HOST_CPPFLAGS, HOST_LIBS and, for programs, HOST_RPATH.
AC_DEFUN([ORIEL_FIND_OMPI], [
    AC_ARG_WITH([ompi], [AS_HELP_STRING([--with-ompi=PREFIX],
        [build for the Open MPI installed in PREFIX (default: that of the first mpicc in PATH)])])
    AS_CASE([$with_ompi],
            [""|yes], [ORIEL_SEARCH_PATH],
            [/*], [oriel_ompi_path=${with_ompi%/}/bin],
            [AC_MSG_ERROR([--with-ompi takes an absolute path, not '$with_ompi'.])])
    ORIEL_OMPI_PROGRAM([MPICC], [mpicc])
    oriel_ompi_path=`AS_DIRNAME(["$MPICC"])`

    AC_MSG_CHECKING([the version of Open MPI])
    OMPI_VERSION=`"$MPICC" --showme:version 2>&1 | $SED -n 's/.*Open MPI \([[0-9]][[^ ]]*\).*/\1/p'`
    AC_MSG_RESULT([${OMPI_VERSION:-none}])
    AS_IF([test -z "$OMPI_VERSION"],
          [AC_MSG_ERROR([$MPICC is not Open MPI's. Choose another with --with-ompi=PREFIX.])])
    ORIEL_READ_SERIES
    ORIEL_OMPI_PROGRAM([MPIRUN], [mpirun])

    HOST_CPPFLAGS= HOST_LIBS= HOST_RPATH=
    for oriel_dir in `"$MPICC" --showme:incdirs`; do
        ORIEL_ADD_INCLUDE([$oriel_dir])
        ORIEL_ADD_INCLUDE([$oriel_dir/openmpi])
    done
    for oriel_dir in `"$MPICC" --showme:libdirs`; do
        HOST_LIBS="$HOST_LIBS -L$oriel_dir -Wl,-rpath-link,$oriel_dir"
        AS_CASE([`"$MPICC" --showme:link`], [*-rpath*], [HOST_RPATH="$HOST_RPATH -Wl,-rpath,$oriel_dir"])
        PKG_CONFIG_PATH=${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$oriel_dir/pkgconfig
    done
    export PKG_CONFIG_PATH
    dnl Else a program that loads Oriel's libraries before Open MPI's would get the system's hwloc.
    HOST_LIBS="$HOST_LIBS $HOST_RPATH $OMPI_LIBRARIES"
    dnl Libraries of their own before glibc 2.34.
    HOST_LIBS="$HOST_LIBS -ldl -lrt"
    AC_SUBST([OMPI_VERSION])
    AC_SUBST([HOST_CPPFLAGS])
    AC_SUBST([HOST_LIBS])
    AC_SUBST([HOST_RPATH])
])

dnl ORIEL_ADD_INCLUDE(DIRECTORY)
dnl -isystem keeps the host's warnings out of ours, but would reorder the compiler's own directory.
AC_DEFUN([ORIEL_ADD_INCLUDE], [
    AS_CASE(["$HOST_CPPFLAGS /usr/include "], [*" $1 "*], [],
            [test -d "$1" && HOST_CPPFLAGS="$HOST_CPPFLAGS -isystem $1"])
])

dnl ORIEL_TRY_LINK(PROLOGUE, BODY, IF-SO, IF-NOT). IF-SO may run ./conftest.
AC_DEFUN([ORIEL_TRY_LINK], [
    oriel_saved_CPPFLAGS=$CPPFLAGS oriel_saved_LIBS=$LIBS
    CPPFLAGS="$HOST_CPPFLAGS $CPPFLAGS" LIBS="$HOST_LIBS $LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([$1], [$2])], [$3], [$4])
    CPPFLAGS=$oriel_saved_CPPFLAGS LIBS=$oriel_saved_LIBS
])

dnl ORIEL_REQUIRE_LINK(WHAT, PROLOGUE, BODY, ADVICE)
AC_DEFUN([ORIEL_REQUIRE_LINK], [
    AC_MSG_CHECKING([for $1])
    ORIEL_TRY_LINK([$2], [$3], [AC_MSG_RESULT([yes])],
                   [AC_MSG_RESULT([no])
                    AC_MSG_ERROR([cannot build with $1 (config.log has the details).
$4])])
])

dnl orielrun must know where mpirun's options end and the program's begin. Sets
dnl MPIRUN_OPTIONS_1 and MPIRUN_OPTIONS_2 to the options that take one and two arguments, unless the
dnl series' file has.
AC_DEFUN([ORIEL_LIST_MPIRUN_OPTIONS], [
    AC_MSG_CHECKING([the options of mpirun])
    AS_IF([test -z "$MPIRUN_OPTIONS_2"], [
        oriel_help=`OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "$MPIRUN" --help all 2>&1`
        m4_foreach([count], [1, 2], [
            MPIRUN_OPTIONS_[]count=`AS_ECHO(["$oriel_help"]) \
                | $AWK -v arguments=count -f "$srcdir/config/mpirun_options.awk"`
        ])
    ])
    AS_CASE(["$MPIRUN_OPTIONS_2"], [*" mca "*], [AC_MSG_RESULT([found])],
            [AC_MSG_ERROR([cannot read the options in the output of '$MPIRUN --help all'.])])
    AC_SUBST([MPIRUN_OPTIONS_1])
    AC_SUBST([MPIRUN_OPTIONS_2])
])

AC_DEFUN([ORIEL_PRINT_CHOICES], [
    test "$silent" = yes || cat <<CHOICES

Oriel $PACKAGE_VERSION is configured for
  Open MPI          $OMPI_VERSION, of $MPICC
  internal headers  $oriel_ompi_headers
  PMIx              ${oriel_pmix:-not called directly}
  hwloc             $oriel_hwloc
  btl verbs         $oriel_have_verbs
  btl ucp           $oriel_have_ucx
  shared heap       $oriel_have_jemalloc
  prefix            $prefix

CHOICES
])
