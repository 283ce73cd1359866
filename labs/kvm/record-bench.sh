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

# shellcheck disable=SC2086 # it is a pattern
is_tracing() {
    grep -qs sched_switch /sys/kernel/tracing/$1/set_event && grep -qs 1 /sys/kernel/tracing/$1/tracing_on
}

# measure NAME INSTANCE COMMAND...: writes NAME.json, with the CPU seconds in all and under the load.
measure() {
    name=$1 instance=$2
    shift 2
    # shellcheck disable=SC2016 # for the inner shell
    /bin/time -o /tmp/time -f '%U %S' sh -c 'echo $$ >/tmp/pid; exec "$@"' sh "$@" >/tmp/said 2>&1 &
    tries=0
    until is_tracing "$instance"; do
        [ $((tries += 1)) -lt 150 ] || { cat /tmp/said; exit 1; }
        sleep 0.2
    done
    sleep 1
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
    measure ours 'instances/*' hvtrace record --kvm --buffer-size ${kilobytes}K -o ours.trace $(printf ' -e %s' $events)
    measure theirs . trace-cmd record -b $kilobytes --compression none -o theirs.trace $(printf ' -e %s' $events)
}
