dnl TR_REQUIRE(VARIABLE, MODULES, DEBIAN-PACKAGE)
AC_DEFUN([TR_REQUIRE], [
	PKG_CHECK_MODULES([$1], [$2], [],
		[AC_MSG_ERROR([$2 is missing: install the package $3 (its name on Debian and Ubuntu), or run ./dev deps])])
])

dnl TR_TRY_FLAGS(FLAGS, VARIABLE-TO-TEST-IN, VARIABLE-TO-EXTEND)
AC_DEFUN([TR_TRY_FLAGS], [
	for tr_flag in $1; do
		AC_MSG_CHECKING([whether $CC accepts $tr_flag])
		tr_saved=$$2
		$2="$$2 -Werror -fPIE $tr_flag"
		AC_LINK_IFELSE([AC_LANG_SOURCE([[int main(void) { return 0; }]])],
			[AC_MSG_RESULT([yes]); $3="$$3 $tr_flag"], [AC_MSG_RESULT([no])])
		$2=$tr_saved
	done
])
AC_DEFUN([TR_TRY_CFLAGS], [TR_TRY_FLAGS([$1], [CFLAGS], [TR_CFLAGS])])
AC_DEFUN([TR_TRY_LDFLAGS], [TR_TRY_FLAGS([$1], [LDFLAGS], [TR_LDFLAGS])])

dnl Fortification needs optimisation, and a level that the toolchain already chose is kept.
AC_DEFUN([TR_TRY_FORTIFY], [
	AC_MSG_CHECKING([whether to define _FORTIFY_SOURCE])
	AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if defined(_FORTIFY_SOURCE) || !defined(__OPTIMIZE__)
#error
#endif
int main(void) { return 0; }]])],
		[AC_MSG_RESULT([yes]); TR_CFLAGS="$TR_CFLAGS -D_FORTIFY_SOURCE=2"], [AC_MSG_RESULT([no])])
])
