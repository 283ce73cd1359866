# shellcheck shell=bash
# Runs aarch64 test binaries.
debian_packages qemu-user
