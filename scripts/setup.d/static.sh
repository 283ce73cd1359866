# shellcheck shell=bash
# Rust targets for the static Linux binaries.
rust_targets x86_64-unknown-linux-musl aarch64-unknown-linux-musl
