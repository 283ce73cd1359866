#!/bin/sh
# Runs in the KVM lab with CPU 1 isolated: the monitor counts, and traces only when it is told to.
set -eu
# shellcheck source=labs/kvm/checks.sh
. /lab/checks.sh

metrics() { wget -qO- http://127.0.0.1:9466/metrics 2>/dev/null; }

ip link set lo up
taskset 2 known-exits -r 100000000 -w 10000 &
vcpu_of $! >/dev/null
hvtrace monitor --kvm 2>/tmp/said &
monitor=$!
await "grep -q 'traced only if' /tmp/said"
await "metrics | grep -q '^hvtrace_vm_exits_total.* [1-9]'"
metrics | grep -qx 'hvtrace_traced_seconds_total 0' || fail "it traced unasked"
kill $monitor
wait $monitor

hvtrace monitor --kvm --budget 1 2>/tmp/said &
await "metrics | grep -q '^hvtrace_vm_delay_seconds_count.*long_exit'"
