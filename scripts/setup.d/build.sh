# shellcheck shell=bash
# A Rust toolchain and a C compiler.
command -v cargo >/dev/null || die "install Rust 1.95 or later first: https://rustup.rs"
command -v cc >/dev/null || debian_packages gcc libc6-dev
