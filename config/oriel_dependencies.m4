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

dnl Sets PMIX_COMPONENT_PATH where orielrun must tell PMIx its own default. A PMIx without a
dnl pkg-config file is the one that Open MPI bundles.
AC_DEFUN([ORIEL_FIND_PMIX_COMPONENTS], [
    PMIX_COMPONENT_PATH=
    AS_IF([$PMIX_SHARES_COMPONENT_PATH], [
        AC_MSG_CHECKING([for the components of PMIx])
        oriel_dir=`$PKG_CONFIG --variable=libdir pmix 2>/dev/null` \
            || oriel_dir=`"$MPICC" --showme:libdirs | $SED 's/ .*//'`
        PMIX_COMPONENT_PATH=$oriel_dir/pmix
        AC_MSG_RESULT([$PMIX_COMPONENT_PATH])
    ])
    AC_SUBST([PMIX_COMPONENT_PATH])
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
    ORIEL_FIND_PMIX_COMPONENTS

    ORIEL_ADD_PACKAGE([hwloc], [hwloc])
    ORIEL_REQUIRE_LINK([hwloc], [[#include <hwloc.h>]], [[hwloc_get_api_version();]],
        [Install libhwloc-dev on Debian, or add the hwloc that Open MPI uses to PKG_CONFIG_PATH.])

    ORIEL_ADD_PACKAGE([libevent_core], [event_core])
    ORIEL_REQUIRE_LINK([libevent], [[#include <event2/event.h>]], [[event_get_version();]],
        [Install libevent-dev on Debian, or add the libevent that Open MPI uses to PKG_CONFIG_PATH.])
])
