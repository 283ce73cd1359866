# shellcheck shell=bash
# A GDB that knows Arm, to try the recipe for real boards.
debian_packages gdb-multiarch
