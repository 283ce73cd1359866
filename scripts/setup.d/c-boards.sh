# shellcheck shell=bash
# Compilers, checkers and emulators for the freestanding C tracer on Arm, RISC-V and Cortex-M.
debian_packages make cmake clang lld cppcheck qemu-system-arm qemu-system-misc \
    gcc-aarch64-linux-gnu gcc-arm-linux-gnueabi gcc-riscv64-linux-gnu
