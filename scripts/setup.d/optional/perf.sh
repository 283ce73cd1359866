# shellcheck shell=bash
# perf, the peer of the perf.data benchmark.
debian_packages linux-perf
