dnl libibverbs, which only btl verbs needs. Sets VERBS_CPPFLAGS, VERBS_LIBS and HAVE_VERBS.
AC_DEFUN([ORIEL_FIND_VERBS], [
    AC_ARG_WITH([verbs], [AS_HELP_STRING([--with-verbs@<:@=PREFIX@:>@],
        [build btl verbs, with the libibverbs in PREFIX (default: if rdma-core 35 or later is found)])])
    VERBS_CPPFLAGS= VERBS_LIBS= oriel_have_verbs=no
    AS_CASE([$with_verbs],
            [no], [],
            [""|yes], [VERBS_CPPFLAGS=`$PKG_CONFIG --cflags-only-I libibverbs 2>/dev/null`
                       VERBS_LIBS=`$PKG_CONFIG --libs-only-L libibverbs 2>/dev/null`],
            [/*], [VERBS_CPPFLAGS=-I$with_verbs/include
                   VERBS_LIBS="-L$with_verbs/lib -Wl,-rpath,$with_verbs/lib"],
            [AC_MSG_ERROR([--with-verbs takes an absolute path, not '$with_verbs'.])])
    VERBS_LIBS="$VERBS_LIBS -libverbs"

    AC_MSG_CHECKING([for libibverbs of rdma-core 35 or later])
    AS_IF([test "$with_verbs" != no], [
        oriel_saved_CPPFLAGS=$CPPFLAGS oriel_saved_LIBS=$LIBS
        CPPFLAGS="$VERBS_CPPFLAGS $CPPFLAGS" LIBS="$VERBS_LIBS $LIBS"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <infiniband/verbs.h>]],
                                        [[return ibv_is_fork_initialized() == IBV_FORK_UNNEEDED;]])],
                       [oriel_have_verbs=yes])
        CPPFLAGS=$oriel_saved_CPPFLAGS LIBS=$oriel_saved_LIBS
    ])
    AC_MSG_RESULT([$oriel_have_verbs])
    AS_IF([test $oriel_have_verbs = no && test "${with_verbs:-no}" != no],
          [AC_MSG_ERROR([cannot build with libibverbs (config.log has the details).
Install libibverbs-dev on Debian, or give its prefix: --with-verbs=PREFIX.])])
    AM_CONDITIONAL([HAVE_VERBS], [test $oriel_have_verbs = yes])
    AC_SUBST([VERBS_CPPFLAGS])
    AC_SUBST([VERBS_LIBS])
])
