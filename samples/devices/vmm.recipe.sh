#!/bin/sh
# labs/kvm-lab --run vmm.recipe.sh --copy hvtrace vmm known-exits --out DIR, with release builds
set -eu
# So that the emulator translates the VMM's code once, and not in every run's first exits.
echo 0 >/proc/sys/kernel/randomize_va_space
# So that the kernel patches its trace points once, and not for every recording.
echo 0 >/sys/kernel/tracing/tracing_on
for system in kvm sched irq irq_vectors; do echo 1 >"/sys/kernel/tracing/events/$system/enable"; done
# Starting a machine's only VM, or ending it, can freeze the emulator. So a stopped one stays.
known-exits -r 1000000 >/dev/null &
sleep 1
kill -STOP $!

# record NAME FLAG...: the VMM starts once the kernel has finished the recorder's set-up.
record() {
    name=$1
    shift
    taskset 1 hvtrace record --kvm -o /tmp/kvm.hvt -- \
        sh -c 'sleep 1; exec taskset 3 vmm -o /tmp/devices.hvt --lines 3 "$@"' - "$@" >/dev/null 2>&1
    for part in kvm devices; do hvtrace convert "/tmp/$part.hvt" -o "$name.$part.hvt" 2>/dev/null; done
}
# A busy host stalls the emulated CPUs, which `why` rightly reports. Keep a take that it spared.
for take in $(seq 10); do
    mkdir "$take"
    record "$take/vmm-quiet"
    record "$take/vmm-slow" --slow 20
done
