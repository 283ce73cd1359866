# shellcheck shell=bash
# Unpacks the inputs of benchmarks.
debian_packages zstd
