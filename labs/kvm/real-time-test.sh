#!/bin/sh
# Runs in the KVM lab, booted as a real-time host whose CPU 1 is isolated. A vCPU spins there under
# SCHED_FIFO, so no other thread ever runs there, and whatever waits for one waits for ever.
set -eu
# shellcheck source=labs/kvm/checks.sh
. /lab/checks.sh

for process in /proc/[0-9]*; do taskset -p 1 "${process##*/}" >/dev/null 2>&1 || true; done
echo -1 >/proc/sys/kernel/sched_rt_runtime_us
# Since Linux 6.12 a deadline server would still give other threads 5% of the CPU.
fair_server=/sys/kernel/debug/sched/fair_server/cpu1/runtime
if [ -e $fair_server ]; then echo 0 >$fair_server; fi
# Only a quota has the recorder plant its probes on such a host.
cgroups=/sys/fs/cgroup
mount -t cgroup2 cgroups $cgroups
echo +cpu >$cgroups/cgroup.subtree_control
mkdir $cgroups/web
echo '200000 100000' >$cgroups/web/cpu.max

# The emulator runs its CPUs in turns. Without PAUSE, each interrupt to CPU 1 would cost a whole turn.
known-exits -r 1000000 -y 2000000000 -p 0 -m 0 -i 0 -l 0 >/dev/null &
web=$!
echo $web >$cgroups/web/cgroup.procs
vcpu=$(vcpu_of $web)
echo "{\"vcpu\": $vcpu}" >real-time.truth.json
spin() {
    taskset -p 2 "$vcpu" >/dev/null
    workload fifo "$vcpu" 1
}
yield() { workload fifo "$vcpu" 0; }
switches() { grep ctxt_switches "/proc/$vcpu/status"; }
has_ended() { await "! grep -qs 'State:.[^Z]' /proc/$recorder/status"; }
is_clean() { [ -z "$(ls $tracefs/instances)$(cat $tracefs/kprobe_events)" ]; }

# This is the first tracing since the boot, when the kernel has yet to size its own buffers.
spin
start --buffer-size 2M -o real-time.hvt
keeps_to_cpu_0
switches >/tmp/switches
grep -q cfs_throttle $tracefs/kprobe_events || fail "there are no probes"
kill "$recorder"
has_ended
wait "$recorder" || fail "the recorder failed"
said "CPUs (1) keep the kernel's size"
is_clean || fail "it left something in tracefs"
switches | diff /tmp/switches - || fail "the vCPU lost its CPU"

# The vCPU starts to spin during a recording, which is then killed.
yield
start -o /tmp/killed.hvt
spin
kill -KILL "$recorder"
has_ended
await is_clean

# Another tracer is stuck, and holds the lock of all tracing.
echo 8 >$tracefs/per_cpu/cpu1/buffer_size_kb &
await "grep -q ring_buffer_resize /proc/$!/stack"
hvtrace record --kvm --events kvm_exit --duration 100ms -o /tmp/late.hvt 2>/tmp/said &
recorder=$!
await "grep -q 'keeps hvtrace waiting' /tmp/said"
head -n 1 /tmp/said
yield
wait $recorder || fail "the recorder did not go on"
kill $web
wait
