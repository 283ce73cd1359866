# shellcheck shell=bash
# C and C++ compilers, make and QEMU, for the C API.
debian_packages make g++ pkg-config gcc-aarch64-linux-gnu qemu-system-arm
rust_targets aarch64-unknown-none-softfloat x86_64-unknown-none
