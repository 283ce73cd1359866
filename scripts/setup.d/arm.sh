# shellcheck shell=bash
# The reference Arm hypervisor's lab: QEMU, a bare-metal Rust target and an arm64 Linux.
debian_packages qemu-system-arm cpio
rust_targets aarch64-unknown-none-softfloat
debian_mirror
labs/arm64-linux fetch
