# shellcheck shell=bash
# cargo-semver-checks, which compares the Rust crates with the last release.
[[ -x ${venv:?}/bin/cargo-semver-checks ]] ||
    cargo install --locked --root "$venv" --version '^0.51' cargo-semver-checks
