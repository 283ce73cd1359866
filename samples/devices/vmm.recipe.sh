#!/bin/sh
# labs/kvm-lab --run vmm.recipe.sh --copy hvtrace vmm --out DIR, with release builds
set -eu
# So that the emulator translates the VMM's code once, and not in every run's first exits.
echo 0 >/proc/sys/kernel/randomize_va_space

# record NAME FLAG...: the recorder stays off the VMM's CPU.
record() {
    name=$1
    shift
    taskset 1 hvtrace record --kvm -o /tmp/kvm.hvt -- taskset 2 vmm -o /tmp/devices.hvt --lines 3 "$@"
    for part in kvm devices; do hvtrace convert "/tmp/$part.hvt" -o "$name.$part.hvt"; done
}
# A busy host stalls the emulated CPUs, which `why` rightly reports. Keep a take that it spared.
for take in $(seq 12); do
    mkdir "$take"
    record "$take/vmm-quiet"
    record "$take/vmm-slow" --slow 20
done
