dnl Open MPI's internal headers, which most installations lack. They then come from its source.

dnl ORIEL_GET_SOURCE(VARIABLE, ARGUMENTS, IF-NOT): runs config/fetch-source, which says what failed.
AC_DEFUN([ORIEL_GET_SOURCE], [
    $1=`ORIEL_MIRROR=$ORIEL_MIRROR "$srcdir/config/fetch-source" $2` || { $3; }
])

dnl Sets oriel_is_installed to whether there are internal headers, and oriel_is_complete.
AC_DEFUN([ORIEL_FIND_INSTALLED_HEADERS], [
    oriel_is_installed=no oriel_is_complete=no oriel_ompi_headers=installed
    for oriel_dir in `"$MPICC" --showme:incdirs`; do
        for oriel_dir in "$oriel_dir" "$oriel_dir/openmpi"; do
            test -f "$oriel_dir/opal_config.h" || continue
            oriel_is_installed=yes
            ls -d "$oriel_dir"/$UNINSTALLED_HEADERS >/dev/null 2>&1 && oriel_is_complete=yes
        done
    done
])

dnl Sets OMPI_SOURCE, to a link in the build directory: a compiler flag cannot hold every path.
AC_DEFUN([ORIEL_FIND_OMPI_SOURCE], [
    AC_ARG_WITH([ompi-source], [AS_HELP_STRING([--with-ompi-source=PATH],
        [take the internal headers that Open MPI did not install from this source tree or tarball])])
    AC_ARG_ENABLE([download], [AS_HELP_STRING([--enable-download],
        [download the source of Open MPI and PMIx, if their headers are missing])])
    AC_ARG_VAR([ORIEL_MIRROR], [a URL or directory that has those tarballs, to use instead of their sites])
    ORIEL_FIND_INSTALLED_HEADERS
    AS_IF([test -f "$with_ompi_source"], [
        ORIEL_GET_SOURCE([with_ompi_source], [--unpack "$with_ompi_source"], [AS_EXIT([1])])
    ], [test "$with_ompi_source,$oriel_is_complete,$enable_download" = ,no,yes], [
        ORIEL_GET_SOURCE([with_ompi_source], [openmpi "$OMPI_VERSION"],
            [AC_MSG_ERROR([Oriel needs the source of Open MPI $OMPI_VERSION, for its internal headers.
Name its tarball or its tree with --with-ompi-source=PATH.])])
    ])
    OMPI_SOURCE=
    AS_IF([test "${with_ompi_source:-no}" != no], [
        AS_IF([test ! -f "$with_ompi_source/VERSION" || test ! -d "$with_ompi_source/opal"],
              [AC_MSG_ERROR([$with_ompi_source is no source tree of Open MPI.])])
        oriel_source_version=`$SED -En 's/^(major|minor|release)=//p' <"$with_ompi_source/VERSION" | paste -sd.`
        AS_CASE([$OMPI_VERSION], ["$oriel_source_version"|"$oriel_source_version"[[a-z]]*], [],
                [AC_MSG_ERROR([$with_ompi_source holds Open MPI $oriel_source_version, but $MPICC is of $OMPI_VERSION.])])
        OMPI_SOURCE=ompi-headers/source oriel_ompi_headers="from $with_ompi_source"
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

dnl ORIEL_ADD_INTERNAL(NAME, FOLDER): the headers of a library inside Open MPI, before the system's.
AC_DEFUN([ORIEL_ADD_INTERNAL], [
    AS_IF([test $oriel_$1 = internal], [
        for oriel_dir in ompi-headers/generated $OMPI_SOURCE; do
            ORIEL_ADD_INCLUDE([$oriel_dir/$2/include])
            ORIEL_ADD_INCLUDE([$oriel_dir/$2])
        done
    ])
])

dnl ompi_proc_t ends in a slot for each kind of network that Open MPI was built for, even if its
dnl component is not installed. So the number is taken from the size that the library records. Oriel
dnl uses only the BML's slot, which is the first.
AC_DEFUN([ORIEL_COUNT_ENDPOINT_SLOTS], [
    ORIEL_TRY_LINK([[#include "ompi_config.h"
#include "ompi/proc/proc.h"]], [[
    long lacking = (long) ompi_proc_t_class.cls_sizeof - (long) sizeof(ompi_proc_t);
    if (lacking != 0)
        printf("%ld", OMPI_PROC_ENDPOINT_TAG_MAX + lacking / (long) sizeof(void *));]], [
        oriel_slots=`./conftest`
        test -z "$oriel_slots" || $SED -i "s/\(define OMPI_PROC_ENDPOINT_TAG_MAX\) .*/\1 $oriel_slots/" \
            ompi-headers/generated/opal/include/opal_config.h
    ])
])

AC_DEFUN([ORIEL_ADD_OMPI_HEADERS], [
    AS_IF([test -n "$OMPI_SOURCE" && test $oriel_is_installed = no], [
        ORIEL_OMPI_PROGRAM([OMPI_INFO], [ompi_info])
        AC_MSG_NOTICE([generating the headers of Open MPI with its own configure; this takes minutes])
        oriel_options="--with-hwloc=$oriel_hwloc --with-libevent=$oriel_libevent"
        test $oriel_hwloc = external || oriel_options="$oriel_options --with-hwloc-symbol-prefix=opal_hwloc201_"
        oriel_libdirs=`AS_ECHO(["$HOST_LIBS"]) | $SED 's/ -l[[^ ]]*//g'`
        CC=$CC CPPFLAGS="$CPPFLAGS $HOST_CPPFLAGS" LDFLAGS="$LDFLAGS $oriel_libdirs" \
            "$srcdir/config/generate-ompi-headers" "$OMPI_INFO" $OMPI_SOURCE ompi-headers/generated \
            $oriel_options || AC_MSG_ERROR([cannot generate them (ompi-headers/generated/log has the details).])
        ORIEL_ADD_OMPI_TREE([ompi-headers/generated])
        ORIEL_ADD_INTERNAL([hwloc], [opal/mca/hwloc/hwloc201/hwloc])
        ORIEL_ADD_INTERNAL([libevent], [opal/mca/event/libevent2022/libevent])
        ORIEL_ADD_OMPI_TREE([$OMPI_SOURCE])
        ORIEL_COUNT_ENDPOINT_SLOTS
    ], [test -n "$OMPI_SOURCE"], [ORIEL_ADD_OMPI_TREE([$OMPI_SOURCE])])
])

dnl Headers of another configuration would compile, and then corrupt memory.
AC_DEFUN([ORIEL_CHECK_OMPI_HEADERS], [
    ORIEL_REQUIRE_LINK([the internal headers of Open MPI], [[
#include "ompi_config.h"
#include "ompi/mca/osc/osc.h"
#include "ompi/win/win.h"
#include "opal/runtime/opal_progress.h"]], [[opal_progress();]],
        [They are in the source of Open MPI $OMPI_VERSION: add --enable-download, or --with-ompi-source=PATH.])

    AC_MSG_CHECKING([whether those headers fit its libraries])
    oriel_saved_CPPFLAGS=$CPPFLAGS oriel_saved_LIBS=$LIBS
    CPPFLAGS="-D_GNU_SOURCE $HOST_CPPFLAGS $CPPFLAGS -I$srcdir -idirafter $oriel_hosts/unshipped"
    LIBS="$HOST_LIBS $LIBS"
    AC_RUN_IFELSE([AC_LANG_SOURCE([[#include "config/headers_fit.c"]])], [AC_MSG_RESULT([yes])], [
        AC_MSG_ERROR([the headers are not of this installation (config.log has the details).
Give the very source that it was built from, or install it again with --with-devel-headers.])
    ], [AC_MSG_RESULT([cannot tell])])
    CPPFLAGS=$oriel_saved_CPPFLAGS LIBS=$oriel_saved_LIBS
])
