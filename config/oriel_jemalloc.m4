dnl jemalloc, which only the shared heap needs. Sets JEMALLOC_CPPFLAGS, JEMALLOC_ARCHIVE and
dnl HAVE_JEMALLOC.
AC_DEFUN([ORIEL_FIND_JEMALLOC], [
    AC_ARG_WITH([jemalloc], [AS_HELP_STRING([--with-jemalloc@<:@=PREFIX@:>@],
        [build the shared heap, with the jemalloc in PREFIX (default: if 5.3 or later is found)])])
    AC_CHECK_TOOL([OBJCOPY], [objcopy], [false])
    JEMALLOC_CPPFLAGS= JEMALLOC_ARCHIVE= oriel_have_jemalloc=no
    AS_CASE([$with_jemalloc],
            [no], [],
            [""|yes], [JEMALLOC_ARCHIVE=`$CC $LDFLAGS -print-file-name=libjemalloc_pic.a`],
            [/*], [JEMALLOC_CPPFLAGS=-I$with_jemalloc/include
                   JEMALLOC_ARCHIVE=$with_jemalloc/lib/libjemalloc_pic.a],
            [AC_MSG_ERROR([--with-jemalloc takes an absolute path, not '$with_jemalloc'.])])

    AC_MSG_CHECKING([for libjemalloc_pic.a of jemalloc 5.3 or later])
    AS_IF([test -f "$JEMALLOC_ARCHIVE" && test "$OBJCOPY" != false], [
        oriel_saved_CPPFLAGS=$CPPFLAGS oriel_saved_LIBS=$LIBS
        CPPFLAGS="$JEMALLOC_CPPFLAGS $CPPFLAGS" LIBS="$JEMALLOC_ARCHIVE -pthread -lm -ldl $LIBS"
        AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <jemalloc/jemalloc.h>
_Static_assert(JEMALLOC_VERSION_MAJOR * 100 + JEMALLOC_VERSION_MINOR >= 503, "too old");]],
                                        [[return mallocx(1, 0) == 0;]])],
                       [oriel_have_jemalloc=yes])
        CPPFLAGS=$oriel_saved_CPPFLAGS LIBS=$oriel_saved_LIBS
    ])
    AC_MSG_RESULT([$oriel_have_jemalloc])
    AS_IF([test $oriel_have_jemalloc = no && test "${with_jemalloc:-no}" != no],
          [AC_MSG_ERROR([cannot build with jemalloc (config.log has the details).
Install libjemalloc-dev on Debian, or give its prefix: --with-jemalloc=PREFIX.])])
    AM_CONDITIONAL([HAVE_JEMALLOC], [test $oriel_have_jemalloc = yes])
    AC_SUBST([JEMALLOC_CPPFLAGS])
    AC_SUBST([JEMALLOC_ARCHIVE])
])
