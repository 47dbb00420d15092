dnl UCX, which only btl ucp needs. Sets UCX_CPPFLAGS, UCX_LIBS and the conditional HAVE_UCX.
AC_DEFUN([ORIEL_FIND_UCX], [
    AC_ARG_WITH([ucx], [AS_HELP_STRING([--with-ucx@<:@=PREFIX@:>@],
        [build btl ucp, with the UCX in PREFIX (default: if UCX 1.13 or later is found)])])
    UCX_CPPFLAGS= UCX_LIBS= oriel_have_ucx=no
    AS_CASE([$with_ucx],
            [no], [],
            [""|yes], [UCX_CPPFLAGS=`$PKG_CONFIG --cflags-only-I ucx 2>/dev/null`
                       UCX_LIBS=`$PKG_CONFIG --libs-only-L ucx 2>/dev/null`],
            [/*], [UCX_CPPFLAGS=-I$with_ucx/include
                   UCX_LIBS="-L$with_ucx/lib -Wl,-rpath,$with_ucx/lib"],
            [AC_MSG_ERROR([--with-ucx takes an absolute path, not '$with_ucx'.])])
    dnl As system headers, since those of UCX 1.22 do not compile under -Wextra -Werror. Naming
    dnl /usr/include that way would break the compiler's own order.
    UCX_CPPFLAGS=`echo " $UCX_CPPFLAGS " | sed 's, -I/usr/*include , ,g; s, -I, -isystem ,g'`
    UCX_LIBS="$UCX_LIBS -lucp -lucs -lucm"

    AC_MSG_CHECKING([for UCX 1.13 or later])
    AS_IF([test "$with_ucx" != no], [
        oriel_saved_CPPFLAGS=$CPPFLAGS oriel_saved_LIBS=$LIBS
        CPPFLAGS="$UCX_CPPFLAGS $CPPFLAGS" LIBS="$UCX_LIBS $LIBS"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <ucp/api/ucp.h>
#if UCP_API_VERSION < UCP_VERSION(1, 13)
#error too old
#endif]], [[ucp_get_version_string();]])], [oriel_have_ucx=yes])
        CPPFLAGS=$oriel_saved_CPPFLAGS LIBS=$oriel_saved_LIBS
    ])
    AC_MSG_RESULT([$oriel_have_ucx])
    AS_IF([test $oriel_have_ucx = no && test "${with_ucx:-no}" != no],
          [AC_MSG_ERROR([cannot build with UCX (config.log has the details).
Install libucx-dev on Debian, or give its prefix: --with-ucx=PREFIX.])])
    AM_CONDITIONAL([HAVE_UCX], [test $oriel_have_ucx = yes])
    AC_SUBST([UCX_CPPFLAGS])
    AC_SUBST([UCX_LIBS])
])
