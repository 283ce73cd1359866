# shellcheck shell=bash
# inferno, the peer of the flame graph benchmark.
[[ -x ${venv:?}/bin/inferno-flamegraph ]] ||
    cargo install --root "$venv" --version '^0.12' --bin inferno-collapse-perf --bin inferno-flamegraph inferno
