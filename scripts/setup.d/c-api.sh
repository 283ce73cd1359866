# shellcheck shell=bash
# C and C++ compilers, make and QEMU, for the C API.
debian_packages make g++ pkg-config gcc-aarch64-linux-gnu qemu-system-arm
