#!/bin/sh
# Runs in the KVM lab, with a guest, for labs/plant-faults. The guest's `app` wakes every
# 10 ms. The guest's `gfault` holds it up once, and later the host's `hfault` does.
set -eu
# shellcheck source=labs/kvm/nested.sh
. /lab/nested.sh

# With two vCPUs, the guest does not get through its boot under the emulator.
boot_guest -device vhost-vsock-pci,guest-cid=3

# shellcheck disable=SC2016 # for the guest's shell
work='workload hog gfault 50 200 35 0 1 & workload tick app 10 800; wait $!'
fault='workload hog hfault 50 550 55 0 1; sleep 0.5'
causes='"causes": [{"kind": "thread", "culprit": "hfault", "side": "host"}, {"kind": "thread", "culprit": "gfault", "side": "guest"}]'

# Two recordings, which only their TSCs relate.
start_recorder --kvm -o pair.host.hvt
# shellcheck disable=SC2016 # for the guest's shell
start_in_guest 'hvtrace record --linux -o pair.guest.hvt 2>/tmp/said & recorder=$!'
in_guest "until grep -qs 'recording ' /tmp/said; do sleep 0.1; done"
start_in_guest "{ $work; } >/tmp/measured; kill -INT \$recorder; wait \$recorder"
eval "$fault" >/tmp/measured
in_guest 'cat /tmp/said'
stop_recorder
write_truth pair "$causes"
fetch_from_guest

# One command for both.
in_guest "hvtrace agent --vsock 2>/tmp/said & until [ -s /tmp/said ]; do sleep 0.1; done"
start_recorder --kvm --guest web=vsock:3 -o together.hvt
start_in_guest "{ $work; } >/tmp/measured"
eval "$fault" >/tmp/measured
stop_recorder
write_truth together "$causes"
kill -KILL "$qemu"
