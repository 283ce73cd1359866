#!/bin/sh
# Runs in the KVM lab, with a guest, for labs/plant-faults. It plants the faults that cause tickets,
# and records each at the defaults as NAME.hvt, beside NAME.truth.json.
set -eu
# shellcheck source=labs/kvm/nested.sh
. /lab/nested.sh

cgroups=/sys/fs/cgroup
slice=$cgroups/machine.slice
web=$slice/web

# ticket NAME CAUSES GUEST_COMMAND HOST_COMMAND: records while the two commands run. CAUSES are the
# planted ones, greatest first. Each command may print lines of JSON with what it measured. The guest
# keeps its lines until afterwards, as its console holds interrupts off for milliseconds.
ticket() {
    start_recorder --kvm -o "$1.hvt"
    start_in_guest "{ $3; } >/tmp/measured"
    eval "$4" >/tmp/measured
    stop_recorder
    write_truth "$1" "\"causes\": [$2]"
}

# cause KIND [CULPRIT]
cause() { echo "{\"kind\": \"$1\"${2:+, \"culprit\": \"$2\"}}"; }

# growth FILE KEY SECONDS: by how much a counter of a cgroup grows in that time.
growth() {
    before=$(sed -n "s/^$2 //p" "$1")
    sleep "$3"
    echo "{\"what\": \"$2\", \"count\": $(($(sed -n "s/^$2 //p" "$1") - before))}"
}

light='workload tick app 10 600'
heavy='workload hog batch 0 0 600 0 1'

# An innocent job, which uses the CPU time that a quota leaves. It inherits our niceness.
start_bystander() {
    workload hog backup 0 0 60000 0 1 &
    bystander=$!
}

controls() {
    ticket quiet '' "$light" 'sleep 0.7'
    ticket busy '' "$heavy" 'sleep 0.7'
    ticket fast-disk '' 'workload read /dev/vdc 200' 'sleep 0.3'
    echo '90000 100000' >$web/cpu.max
    ticket quota-unreached '' "$light" "growth $web/cpu.stat throttled_usec 0.7"
    echo max >$web/cpu.max
}

cpu() {
    echo '30000 100000' >$web/cpu.max
    ticket quota "$(cause throttled /machine.slice/web)" "$heavy" "growth $web/cpu.stat throttled_usec 0.9"
    echo max >$web/cpu.max

    start_bystander
    echo '15000 50000' >$slice/cpu.max
    ticket quota-bystander "$(cause throttled /machine.slice)" "$heavy" "growth $slice/cpu.stat throttled_usec 0.9"
    echo max >$slice/cpu.max
    kill $bystander

    ticket fifo "$(cause thread rtpoll)" "$light" 'workload hog rtpoll 30 100 25 130 3; sleep 0.3'

    # The limit on real-time threads stops a real-time vCPU for 40 ms in every 100.
    limits=/proc/sys/kernel
    echo 60000 >$limits/sched_rt_runtime_us
    echo 100000 >$limits/sched_rt_period_us
    workload fifo "$vcpu" 10
    ticket real-time-limit "$(cause throttled)" "$heavy" 'sleep 0.8'
    workload fifo "$vcpu" 0
    echo 1000000 >$limits/sched_rt_period_us
    echo 950000 >$limits/sched_rt_runtime_us
}

pauses() {
    ticket sigstop "$(cause paused snapshot)" "$light" "workload stop snapshot 200 250 $qemu; sleep 0.3"
    ticket freeze "$(cause paused checkpoint)" "$light" "workload set checkpoint 200 300 $web/cgroup.freeze 1 0; sleep 0.3"
    ticket sigstop-idle "$(cause paused snapshot)" : "workload stop snapshot 100 350 $qemu; sleep 0.1"
}

disk() {
    ticket slow-disk "$(cause disk slow)" 'workload read /dev/vdb 700' 'sleep 0.9'
    ticket vmm-limit "$(cause blocked VMM)" 'workload read /dev/vdd 700' 'sleep 0.9'

    # The vCPU never waits, as if it had a core of its own. The iothread shares one with rtpoll.
    workload fifo "$vcpu" 60
    ticket iothread-starved "$(cause thread rtpoll)" \
        'workload read /dev/vdc 400' 'workload hog rtpoll 50 60 60 20 4; sleep 0.2'
    workload fifo "$vcpu" 0
}

two_faults() {
    echo '40000 100000' >$web/cpu.max
    ticket quota-and-sigstop "$(cause throttled /machine.slice/web), $(cause paused snapshot)" \
        'workload hog batch 0 0 1000 0 1' \
        "workload stop snapshot 400 150 $qemu & growth $web/cpu.stat throttled_usec 1.3"
    echo max >$web/cpu.max

    ticket disk-and-fifo "$(cause disk slow), $(cause thread rtpoll)" \
        "$light & workload read /dev/vdb 600; wait \$!" 'workload hog rtpoll 30 150 45 150 2; sleep 0.4'
}

# From here on the CPU controller is in a hierarchy of version 1.
cgroup_v1() {
    echo -cpu >$slice/cgroup.subtree_control
    echo -cpu >$cgroups/cgroup.subtree_control
    for controller in cpu freezer; do
        mkdir -p /v1/$controller
        # The kernel lets go of a controller a moment after its last use.
        until mount -t cgroup -o $controller $controller /v1/$controller; do sleep 0.1; done
        mkdir /v1/$controller/web
        echo "$qemu" >/v1/$controller/web/cgroup.procs
    done

    start_bystander
    echo 40000 >/v1/cpu/web/cpu.cfs_quota_us
    ticket quota-v1 "$(cause throttled /web)" "$heavy" 'growth /v1/cpu/web/cpu.stat throttled_time 0.9'
    echo -1 >/v1/cpu/web/cpu.cfs_quota_us
    kill $bystander

    # No event says who froze a cgroup of version 1.
    ticket freeze-v1 "$(cause paused)" \
        "$light" 'workload set checkpoint 200 200 /v1/freezer/web/freezer.state FROZEN THAWED; sleep 0.3'
}

mount -t cgroup2 cgroups $cgroups
echo +cpu >$cgroups/cgroup.subtree_control
mkdir $slice
echo +cpu >$slice/cgroup.subtree_control
mkdir $web
slow_disk slow 25
slow_disk fast 1

guest_cgroups=$web
drive=format=raw,if=none,cache=none,aio=native,readonly=on,file.locking=off
boot_guest -object iothread,id=io1,poll-max-ns=0 \
    -drive file=/dev/slow,id=slow,$drive -device virtio-blk-pci,drive=slow,iothread=io1 \
    -drive file=/dev/fast,id=fast,$drive -device virtio-blk-pci,drive=fast,iothread=io1 \
    -drive file=/dev/fast,id=limited,throttling.iops-total=30,$drive -device virtio-blk-pci,drive=limited,iothread=io1
vcpu=$(guest_thread 'CPU 0/KVM')

controls
cpu
pauses
disk
two_faults
cgroup_v1
kill -KILL "$qemu"
