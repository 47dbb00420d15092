dnl The PMIx that Open MPI's library loads. A system may have others, and often has only their headers.

dnl Sets oriel_answer to two lines: the version and the library.
AC_DEFUN([ORIEL_RUN_PMIX_PROBE], [
    ORIEL_TRY_LINK([[#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>]], [[
    int unused;
    Dl_info library;
    MPI_Initialized(&unused);
    const char *(*version)(void) = (const char *(*)(void)) dlsym(RTLD_DEFAULT, "PMIx_Get_version");
    if (version != NULL && dladdr((void *) version, &library) != 0)
        printf("%s\n%s\n", version(), library.dli_fname);]], [oriel_answer=`./conftest`])
])

dnl Sets oriel_pmix_version and oriel_pmix_library.
AC_DEFUN([ORIEL_ASK_FOR_PMIX], [
    AC_MSG_CHECKING([which PMIx Open MPI loads])
    oriel_answer=
    AS_IF([test "$cross_compiling" != yes], [ORIEL_RUN_PMIX_PROBE],
          [$PKG_CONFIG --exists pmix],
          [oriel_answer=`$PKG_CONFIG --modversion pmix; $PKG_CONFIG --variable=libdir pmix`/libpmix.so],
          [AC_MSG_ERROR([a cross build cannot ask Open MPI for its PMIx. Add the pmix.pc of that one to PKG_CONFIG_PATH.])])
    oriel_pmix_version=`AS_ECHO(["$oriel_answer"]) | $SED -En '1s/^[[^0-9]]*([[0-9]]+\.[[0-9]]+\.[[0-9]]+).*/\1/p'`
    AS_IF([test -z "$oriel_pmix_version"],
          [AC_MSG_ERROR([a program that is linked to Open MPI does not run, or finds no PMIx.
Does Open MPI need a module loaded, or LD_LIBRARY_PATH?])])
    oriel_pmix_library=`AS_ECHO(["$oriel_answer"]) | $SED 1d`
    oriel_pmix_libdir=`AS_DIRNAME(["$oriel_pmix_library"])`
    oriel_pmix_libdir=`readlink -f -- "$oriel_pmix_libdir"`
    oriel_pmix_library=$oriel_pmix_libdir/${oriel_pmix_library##*/}
    AC_MSG_RESULT([$oriel_pmix_version, $oriel_pmix_library])
])

dnl ORIEL_TRY_PMIX_HEADERS(DIRECTORY): takes them if none are taken yet, and they are of the
dnl library's series. They come first, since the other directories may hold another PMIx.
AC_DEFUN([ORIEL_TRY_PMIX_HEADERS], [
    AS_IF([test -z "$oriel_pmix_headers" && test -f "$1/pmix.h" && test -f "$1/pmix_version.h"], [
        oriel_series=`$SED -En 's/^@%:@define PMIX_VERSION_M(AJ|IN)OR +([[0-9]]+).*/\2/p' "$1/pmix_version.h" | paste -sd.`
        test "$oriel_series" != "${oriel_pmix_version%.*}" || oriel_pmix_headers=$1
    ])
])

dnl ORIEL_TRY_PMIX_SOURCE(DIRECTORY)
AC_DEFUN([ORIEL_TRY_PMIX_SOURCE], [
    AS_IF([test -z "$oriel_pmix_headers" && test -f "$1/include/pmix_version.h.in"], [
        "$srcdir/config/generate-pmix-headers" "$1" pmix-headers || AS_EXIT([1])
        ORIEL_TRY_PMIX_HEADERS([pmix-headers])
        oriel_pmix_origin="from $1"
    ])
])

AC_DEFUN([ORIEL_FIND_PMIX_HEADERS], [
    oriel_pmix_headers= oriel_pmix_origin=
    AS_IF([test "${with_pmix_source:-no}" != no], [
        AS_IF([test -f "$with_pmix_source"],
              [ORIEL_GET_SOURCE([with_pmix_source], [--unpack "$with_pmix_source"], [AS_EXIT([1])])])
        ORIEL_TRY_PMIX_SOURCE([$with_pmix_source])
        AS_IF([test -z "$oriel_pmix_headers"],
              [AC_MSG_ERROR([$with_pmix_source is no source of PMIx ${oriel_pmix_version%.*}, which Open MPI loads.])])
    ])
    oriel_dir=`readlink -f -- "$oriel_pmix_library"`
    for oriel_dir in "${oriel_dir%/*/*}/include" `"$MPICC" --showme:incdirs` \
        `$PKG_CONFIG --variable=includedir pmix 2>/dev/null` /usr/include; do
        ORIEL_TRY_PMIX_HEADERS([$oriel_dir])
    done
    AS_IF([test -z "$oriel_pmix_headers" && test "$enable_download" = yes], [
        ORIEL_GET_SOURCE([oriel_dir], [pmix "$oriel_pmix_version"],
                         [AC_MSG_NOTICE([trying the PMIx in the source of Open MPI instead])])
        ORIEL_TRY_PMIX_SOURCE([$oriel_dir])
    ])
    ORIEL_TRY_PMIX_SOURCE([$OMPI_SOURCE/3rd-party/openpmix])
    AS_IF([test -z "$oriel_pmix_headers"],
          [AC_MSG_ERROR([found no headers of PMIx ${oriel_pmix_version%.*}, which Open MPI loads from $oriel_pmix_library.
Install them (Debian: libpmix-dev), or add --enable-download or --with-pmix-source=PATH.])])
])

AC_DEFUN([ORIEL_FIND_PMIX], [
    AC_ARG_WITH([pmix-source], [AS_HELP_STRING([--with-pmix-source=PATH],
        [take the headers of the PMIx that Open MPI 5.0 uses from this source tree or tarball])])
    AS_IF([$CALLS_PMIX], [
        ORIEL_ASK_FOR_PMIX
        ORIEL_FIND_PMIX_HEADERS
        test "$oriel_pmix_headers" = /usr/include || HOST_CPPFLAGS="-isystem $oriel_pmix_headers $HOST_CPPFLAGS"
        dnl By its path: only a development package has the link that -lpmix would need.
        HOST_LIBS="$HOST_LIBS $oriel_pmix_library"
        AS_CASE([$oriel_pmix_libdir], [/usr/lib*|/lib*], [],
                [HOST_LIBS="$HOST_LIBS -Wl,-rpath,$oriel_pmix_libdir"])
        ORIEL_REQUIRE_LINK([PMIx], [[#include <pmix.h>]], [[PMIx_Get_version();]],
                           [Its headers were taken from $oriel_pmix_headers.])
        oriel_pmix="$oriel_pmix_version, $oriel_pmix_library; headers ${oriel_pmix_origin:-in $oriel_pmix_headers}"
    ])
])
