# shellcheck shell=bash
# A second C compiler, for the installed libraries.
command -v clang >/dev/null || debian_packages clang
