#!/bin/sh
# Runs in the KVM lab for labs/plant-faults. The VM's memory is sent again and again to a swap disk that
# takes 6 ms. Its guest is known-exits', because the emulator freezes when a Linux guest is swapped.
set -eu
# shellcheck source=labs/kvm/nested.sh
. /lab/nested.sh

cgroups=/sys/fs/cgroup
mount -t cgroup2 cgroups $cgroups
echo +memory >$cgroups/cgroup.subtree_control
mkdir $cgroups/web
echo 0 >/proc/sys/vm/page-cluster
slow_disk swap 6
mkswap /dev/swap >/dev/null
swapon /dev/swap

(
    echo 0 >$cgroups/web/cgroup.procs
    # known-exits takes the word after -n for its threads' names, and hvtrace for the VM's.
    exec known-exits -r 1000000 -s 20000 -p 0 -m 0 -i 1 -w 5000 -n --name=web
) &
vmm=$!
sleep 0.3
renice -n 19 -p $$

faults() { sed -n 's/^pgmajfault //p' $cgroups/web/memory.stat; }
start_recorder --kvm -o swap.hvt
before=$(faults)
for _ in $(seq 30); do
    # It fails when it frees less than that, as it always does.
    echo 1M 2>/dev/null >$cgroups/web/memory.reclaim || true
    usleep 20000
done
usleep 100000
measured="{\"what\": \"pgmajfault\", \"count\": $(($(faults) - before))}"
stop_recorder
echo "{\"causes\": [{\"kind\": \"memory\"}], \"guest\": [], \"host\": [$measured]}" | tee swap.truth.json
kill $vmm
