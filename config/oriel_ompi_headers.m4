dnl Open MPI's internal headers, which most installations lack. They then come from its source.

dnl Sets OMPI_SOURCE, to a link in the build directory: a compiler flag cannot hold every path.
AC_DEFUN([ORIEL_FIND_OMPI_SOURCE], [
    AC_ARG_WITH([ompi-source], [AS_HELP_STRING([--with-ompi-source=DIR],
        [take the internal headers that Open MPI did not install from its source tree in DIR])])
    OMPI_SOURCE=
    AS_IF([test "${with_ompi_source:-no}" != no], [
        AS_IF([test ! -f "$with_ompi_source/VERSION" || test ! -d "$with_ompi_source/opal"],
              [AC_MSG_ERROR([$with_ompi_source is no source tree of Open MPI.])])
        oriel_source_version=`$SED -En 's/^(major|minor|release)=//p' <"$with_ompi_source/VERSION" | paste -sd.`
        AS_CASE([$OMPI_VERSION], ["$oriel_source_version"|"$oriel_source_version"[[a-z]]*], [],
                [AC_MSG_ERROR([$with_ompi_source holds Open MPI $oriel_source_version, but $MPICC is of $OMPI_VERSION.])])
        OMPI_SOURCE=ompi-headers/source
        oriel_dir=`readlink -f -- "$with_ompi_source"`
        mkdir -p ompi-headers && ln -sfnr -- "$oriel_dir" $OMPI_SOURCE \
            || AC_MSG_ERROR([cannot make the link $OMPI_SOURCE.])
    ])
    AC_SUBST([OMPI_SOURCE])
])

dnl ORIEL_ADD_OMPI_TREE(DIRECTORY): searched last, so it supplies only what the installation lacks.
AC_DEFUN([ORIEL_ADD_OMPI_TREE], [
    for oriel_dir in $1 $1/*/include; do
        test -d "$oriel_dir" && HOST_CPPFLAGS="$HOST_CPPFLAGS -idirafter $oriel_dir"
    done
])

AC_DEFUN([ORIEL_ADD_OMPI_HEADERS], [
    oriel_is_installed=no
    for oriel_dir in `"$MPICC" --showme:incdirs`; do
        for oriel_dir in "$oriel_dir" "$oriel_dir/openmpi"; do
            test -f "$oriel_dir/opal_config.h" && oriel_is_installed=yes
        done
    done
    AS_IF([test -n "$OMPI_SOURCE" && test $oriel_is_installed = no], [
        ORIEL_OMPI_PROGRAM([OMPI_INFO], [ompi_info])
        AC_MSG_NOTICE([generating the headers of Open MPI with its own configure; this takes minutes])
        oriel_libdirs=`AS_ECHO(["$HOST_LIBS"]) | $SED 's/ -l[[^ ]]*//g'`
        CC=$CC CPPFLAGS="$CPPFLAGS $HOST_CPPFLAGS" LDFLAGS="$LDFLAGS $oriel_libdirs $HOST_RPATH" \
            "$srcdir/config/generate-ompi-headers" "$OMPI_INFO" $OMPI_SOURCE ompi-headers/generated \
            || AC_MSG_ERROR([cannot generate them (ompi-headers/generated/log has the details).])
        ORIEL_ADD_OMPI_TREE([ompi-headers/generated])
    ])
    AS_IF([test -n "$OMPI_SOURCE"], [ORIEL_ADD_OMPI_TREE([$OMPI_SOURCE])])
])

dnl Headers of another configuration would compile, and then corrupt memory.
AC_DEFUN([ORIEL_CHECK_OMPI_HEADERS], [
    ORIEL_REQUIRE_LINK([the internal headers of Open MPI], [[
#include "ompi_config.h"
#include "ompi/mca/osc/osc.h"
#include "ompi/win/win.h"
#include "opal/runtime/opal_progress.h"]], [[opal_progress();]],
        [Unpack the source of Open MPI $OMPI_VERSION, and name it with --with-ompi-source=DIR. For Debian's
Open MPI, config/bootstrap fetches it.])

    AC_MSG_CHECKING([whether those headers fit its libraries])
    oriel_saved_CPPFLAGS=$CPPFLAGS oriel_saved_LIBS=$LIBS
    CPPFLAGS="-D_GNU_SOURCE $HOST_CPPFLAGS $CPPFLAGS -I$srcdir -idirafter $oriel_hosts/unshipped"
    LIBS="$HOST_LIBS $HOST_RPATH $LIBS -ldl"
    AC_RUN_IFELSE([AC_LANG_SOURCE([[#include "config/headers_fit.c"]])], [AC_MSG_RESULT([yes])], [
        AC_MSG_RESULT([no])
        test ! -x conftest || ./conftest
        AC_MSG_ERROR([the headers are not of this installation (config.log has the details).
Give the very source that it was built from, or install it again with --with-devel-headers.])
    ], [AC_MSG_RESULT([cannot tell])])
    CPPFLAGS=$oriel_saved_CPPFLAGS LIBS=$oriel_saved_LIBS
])
