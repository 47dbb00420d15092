dnl The libraries that Open MPI's internal headers and Oriel build on.

dnl ORIEL_ADD_PACKAGE(NAME, LIBRARY)
dnl Without a pkg-config file, the library may still be beside Open MPI or in CPPFLAGS and LDFLAGS.
AC_DEFUN([ORIEL_ADD_PACKAGE], [
    AS_IF([$PKG_CONFIG --exists $1], [
        for oriel_flag in `$PKG_CONFIG --cflags-only-I $1`; do
            ORIEL_ADD_INCLUDE([${oriel_flag@%:@-I}])
        done
        HOST_LIBS="$HOST_LIBS `$PKG_CONFIG --libs-only-L $1`"
    ])
    HOST_LIBS="$HOST_LIBS -l$2"
])

dnl ORIEL_FIND_LIBRARY(NAME, SYMBOL-PREFIX, PACKAGE, LIBRARY, HEADER, FUNCTION)
dnl Open MPI 4.1 may hold a renamed copy of the library, whose objects no other copy can handle.
dnl Oriel then calls that one. Sets oriel_NAME to "internal" or "external", as Open MPI says it.
AC_DEFUN([ORIEL_FIND_LIBRARY], [
    ORIEL_TRY_LINK([[char $2_$6(void);]], [[$2_$6();]], [oriel_$1=internal], [oriel_$1=external])
    AS_IF([test $oriel_$1 = external], [
        ORIEL_ADD_PACKAGE([$3], [$4])
        ORIEL_REQUIRE_LINK([$1], [[#include <$5>]], [[$6();]],
            [Install its headers (Debian: lib]m4_bpatsubst([$1], [^lib])[-dev), or add the $1 that Open MPI uses to PKG_CONFIG_PATH.])
    ])
])

AC_DEFUN([ORIEL_CHECK_DEPENDENCIES], [
    AC_ARG_VAR([PKG_CONFIG_PATH], [where to look for the PMIx, hwloc and libevent that Open MPI uses])
    AC_PATH_PROGS([PKG_CONFIG], [pkg-config pkgconf], [false])

    ORIEL_REQUIRE_LINK([the libraries of Open MPI], [[#include <mpi.h>]], [[MPI_Finalize();]],
        [Install libopenmpi-dev on Debian.])

    ORIEL_FIND_LIBRARY([hwloc], [opal_hwloc201], [hwloc], [hwloc], [hwloc.h], [hwloc_get_api_version])
    ORIEL_FIND_LIBRARY([libevent], [opal_libevent2022], [libevent_core], [event_core],
                       [event2/event.h], [event_get_version])
])
