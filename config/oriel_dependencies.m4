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

AC_DEFUN([ORIEL_CHECK_DEPENDENCIES], [
    AC_ARG_VAR([PKG_CONFIG_PATH], [where to look for the PMIx, hwloc and libevent that Open MPI uses])
    AC_PATH_PROGS([PKG_CONFIG], [pkg-config pkgconf], [false])

    ORIEL_REQUIRE_LINK([the libraries of Open MPI], [[#include <mpi.h>]], [[MPI_Finalize();]],
        [Install libopenmpi-dev on Debian.])

    AS_IF([$CALLS_PMIX], [
        ORIEL_ADD_PACKAGE([pmix], [pmix])
        ORIEL_REQUIRE_LINK([PMIx], [[#include <pmix.h>]], [[PMIx_Get_version();]],
            [Install libpmix-dev on Debian, or add the PMIx that Open MPI uses to PKG_CONFIG_PATH.])
    ])

    ORIEL_ADD_PACKAGE([hwloc], [hwloc])
    ORIEL_REQUIRE_LINK([hwloc], [[#include <hwloc.h>]], [[hwloc_get_api_version();]],
        [Install libhwloc-dev on Debian, or add the hwloc that Open MPI uses to PKG_CONFIG_PATH.])

    ORIEL_ADD_PACKAGE([libevent_core], [event_core])
    ORIEL_REQUIRE_LINK([libevent], [[#include <event2/event.h>]], [[event_get_version();]],
        [Install libevent-dev on Debian, or add the libevent that Open MPI uses to PKG_CONFIG_PATH.])
])
