#!/bin/sh
# Runs in the KVM lab, with a guest of two vCPUs, for labs/plant-faults. The guest's `app` wakes
# every 10 ms on CPU 1, and its `bystander` on CPU 0. The guest's `gfault` takes CPU 1 once, and
# later the host's `hfault` holds up both.
# shellcheck disable=SC2016 # what is in single quotes is for the guest's shell
set -eu
# shellcheck source=labs/kvm/nested.sh
. /lab/nested.sh

# With the paravirtual end of interrupt, two vCPUs hang in their boot under the emulator.
boot_guest -smp 2 -cpu host,-kvm-pv-eoi -device vhost-vsock-pci,guest-cid=3

start_in_guest 'bystander() { taskset 1 workload tick bystander 10 800 >/dev/null; }'
start_in_guest 'gfault() { taskset 2 workload hog gfault 50 200 35 0 1; }'
start_in_guest 'app() { taskset 2 workload tick app 10 800; }'
start_in_guest 'work() ( bystander & gfault & app; wait )'
hfault() {
    workload hog hfault 50 550 55 0 1 >/tmp/measured
    sleep 0.5
}
causes='"causes": [{"kind": "thread", "culprit": "hfault", "side": "host"}, {"kind": "thread", "culprit": "gfault", "side": "guest"}]'

# Two recordings, which only their TSCs relate.
start_recorder --kvm -o pair.host.hvt
start_in_guest 'hvtrace record --linux -o pair.guest.hvt 2>/tmp/said & recorder=$!'
in_guest "until grep -qs 'recording ' /tmp/said; do sleep 0.1; done"
start_in_guest 'work >/tmp/measured; kill -INT $recorder; wait $recorder'
hfault
in_guest 'cat /tmp/said'
stop_recorder
write_truth pair "$causes"
fetch_from_guest

# One command for both.
in_guest "hvtrace agent --vsock 2>/tmp/said & until [ -s /tmp/said ]; do sleep 0.1; done"
start_recorder --kvm --guest web=vsock:3 -o together.hvt
start_in_guest 'work >/tmp/measured'
hfault
stop_recorder
write_truth together "$causes"

# The same, and between the two faults the guest moves its TSC on by 5 s. KVM then changes the offsets.
start_recorder --kvm --guest web=vsock:3 -o tsc-step.hvt
start_in_guest '(sleep 0.35; workload adjust-tsc 5000000000) & work >/tmp/measured'
hfault
stop_recorder
write_truth tsc-step "$causes"
kill -KILL "$qemu"
