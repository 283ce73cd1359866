#!/bin/sh
# Runs in dom0 for labs/plant-faults. `web` works a little, sleeps 5 ms, and so on. `batch` shares
# its CPU, and sleeps until it is given four times the weight and told to spin.
set -e
# shellcheck disable=SC2016 # for the guest's shell
guest web pv 1 'while :; do i=0; while [ $((i += 1)) -lt 20 ]; do :; done; usleep 5000; done'
guest batch pv 1 'read -r line </dev/hvc0; while :; do :; done'
xl vcpu-pin web all 1
xl vcpu-pin batch all 1
record() {
    sleep 2
    hvtrace record --xen --groups sched,hw --duration 1s -o "$1.hvt"
}

record xen-quiet
xl sched-credit2 -d batch -w 1024
echo spin >"$(xenstore-read "/local/domain/$(xl domid batch)/console/tty")"
record xen-noisy
