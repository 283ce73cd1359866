# shellcheck shell=bash
# Valgrind, for the tests of unsafe code.
debian_packages valgrind
