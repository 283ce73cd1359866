# shellcheck shell=bash
# libFuzzer is C++.
command -v c++ >/dev/null || debian_packages g++
part zstd
