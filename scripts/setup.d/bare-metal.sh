# shellcheck shell=bash
# Rust targets without an operating system, for the tracer.
rust_targets aarch64-unknown-none-softfloat x86_64-unknown-none riscv64gc-unknown-none-elf thumbv7m-none-eabi
