#!/bin/sh
# Runs in the KVM lab, where an instruction takes 2 ns. For each choice of events, it writes
# CHOICE.json with the instructions in one exit of each kind, from the guest and back.
set -eu
# shellcheck source=labs/kvm/checks.sh
. /lab/checks.sh
exits=2000

# The defaults of hvtrace 0.1.0, as far as these exits meet them.
release=kvm_entry,kvm_exit,kvm_userspace_exit,kvm_fpu,kvm_pio,kvm_mmio,kvm_page_fault
release="$release,sched_switch,sched_waking,sched_wakeup,irq_vectors:*_entry,irq_vectors:*_exit,softirq_entry,softirq_exit"

# CPU time, because the end of a VM waits for whole timer ticks.
nanoseconds() {
    cpu-time /tmp/time known-exits -r 1 -p 0 -m 0 -i 0 -l 0 "$@" >/dev/null
    awk '{ printf "%.0f", ($1 + $2) * 1e9 }' /tmp/time
}

# The difference between two runs leaves out the VM's start. A first run warms the caches up.
instructions() {
    nanoseconds "$1" 1 >/dev/null
    echo $((($(nanoseconds "$1" $((2 * exits))) - $(nanoseconds "$1" $exits)) / exits / 2))
}

measure() {
    echo "{\"port\": $(instructions -p), \"mmio\": $(instructions -m), \"cpuid\": $(instructions -i)}" | tee "$1.json"
}

# The recorder is stopped meanwhile, as its own work is no part of an exit.
measure_recorded() {
    name=$1
    shift
    start -o /tmp/trace.hvt "$@"
    kill -STOP "$recorder"
    # That release had no filters.
    [ "$name" != release ] || echo 0 >"$tracefs/instances/hvtrace-$recorder/events/kvm/kvm_fpu/filter"
    measure "$name"
    kill -CONT "$recorder"
    stop INT
}

measure none
measure_recorded release --events "$release"
measure_recorded defaults
measure_recorded fewest --events=-kvm_pio,-kvm_page_fault,-kvm_fpu
