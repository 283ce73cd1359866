#!/bin/sh
# Runs in the KVM lab: each recorder takes the same events of the same load, with the same buffers.
set -eu
events="kvm:kvm_entry kvm:kvm_exit kvm:kvm_userspace_exit kvm:kvm_fpu kvm:kvm_pio kvm:kvm_mmio
    kvm:kvm_page_fault kvm:kvm_emulate_insn sched:sched_switch sched:sched_wakeup"
kilobytes=128

# Nanoseconds on a CPU so far, of a process and its children.
cpu_time() {
    children=$(cat "/proc/$1/task/$1/children")
    for process in "$1" $children; do cat /proc/"$process"/task/*/schedstat; done | awk '{ sum += $1 } END { printf "%.0f", sum }'
}

# measure NAME READY COMMAND...: writes NAME.json, with the CPU seconds in all and under the load.
measure() {
    name=$1 ready=$2
    shift 2
    : >/tmp/said
    # shellcheck disable=SC2016 # for the inner shell
    /bin/time -o /tmp/time -f '%U %S' sh -c 'echo $$ >/tmp/pid; exec "$@"' sh "$@" >/tmp/said 2>&1 &
    until grep -q "$ready" /tmp/said; do sleep 0.2; done
    recorder=$(cat /tmp/pid)
    start=$(cpu_time "$recorder")
    known-exits -c 2 -r 600 -l 0 >/dev/null
    end=$(cpu_time "$recorder")
    kill -INT "$recorder"
    wait
    awk -v load=$((end - start)) '{ printf "{\"all\": %f, \"load\": %f}\n", $1 + $2, load / 1e9 }' /tmp/time >"$name.json"
}

# shellcheck disable=SC2046,SC2086 # split into words on purpose
{
    measure ours recording hvtrace record --kvm --buffer-size ${kilobytes}K -o ours.trace $(printf ' -e %s' $events)
    measure theirs Ctrl trace-cmd record -b $kilobytes --compression none -o theirs.trace $(printf ' -e %s' $events)
}
