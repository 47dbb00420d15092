AC_PREREQ([2.69])
AC_INIT([Oriel], [0.1.0])
AC_CONFIG_SRCDIR([ompi/tools/orielrun/orielrun.in])
AC_CONFIG_AUX_DIR([config/build-aux])
AC_CONFIG_MACRO_DIRS([config])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects nostdinc tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_CANONICAL_HOST
AS_CASE([$host_os], [linux*], [], [AC_MSG_ERROR([Oriel needs Linux, and this is $host_os.])])

dnl Autoconf's default, -O2, would come last on the command line and override a component's -O3.
: ${CFLAGS=-g}
AC_PROG_CC
AC_PROG_AWK
AC_PROG_SED

ORIEL_FIND_OMPI
ORIEL_FIND_OMPI_SOURCE
ORIEL_CHECK_DEPENDENCIES
ORIEL_FIND_PMIX
ORIEL_ADD_OMPI_HEADERS
ORIEL_CHECK_OMPI_HEADERS
ORIEL_FIND_UCX
ORIEL_FIND_VERBS
ORIEL_FIND_JEMALLOC
ORIEL_LIST_MPIRUN_OPTIONS

AC_ARG_VAR([CHECKS], [make check runs only the tests whose names contain one of these words])

AC_CONFIG_FILES([Makefile host.env:config/host.env.in])
AC_OUTPUT
ORIEL_PRINT_CHOICES
