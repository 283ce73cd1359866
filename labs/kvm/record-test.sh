#!/bin/sh
# Runs in the KVM lab. It checks what the recorder says and leaves behind; the test step that
# starts it checks the traces.
set -eu
# shellcheck source=labs/kvm/checks.sh
. /lab/checks.sh

# An instance starts with the top level's options, and these would spoil a recording.
echo 0 >$tracefs/options/overwrite
echo 1 >$tracefs/options/stacktrace
# Until any instance is first used, the kernel keeps the top level buffer at a token size.
echo 64 >$tracefs/buffer_size_kb
# Somebody else's probe, which has to outlive ours.
echo 'p:stranger/probe kernel_restart' >>$tracefs/kprobe_events
state >/tmp/before

hvtrace record --kvm -o known.hvt -- known-exits -c 2 -r 40 >known.truth.json
left_nothing "a recording"

# The example VMM writes its own trace, and then leaves that to the recorder.
line=$(printf 'Gr\303\274\303\237e \377\001 from %s' "$(uname -r)")
hvtrace record --kvm -o vmm.kvm.hvt -- vmm -o vmm.devices.hvt --lines 2 "$line" >vmm.txt
hvtrace record --kvm -o vmm.both.hvt -- vmm --lines 2 "$line" >/dev/null
printf '%s\n' "$line" "$line" | cmp - vmm.txt || fail "the guest printed something else"
HVTRACE_IN_LAB=1 device-tests --ignored in_kvm:: >device-tests.txt 2>&1 || true
grep -q 'ok. 1 passed' device-tests.txt || fail "the KVM adapter: $(cat device-tests.txt)"

# known-exits takes the word after -n for its threads' names, and hvtrace for the VM's.
known-exits -r 1000000 -w 20000 -n --name=web >/dev/null &
web=$!
known-exits -r 1000000 -w 20000 >/dev/null &
other=$!
await "[ \$(ls /proc/$web/task /proc/$other/task | grep -c '^[0-9]') -ge 6 ]"
echo "{\"web\": $web, \"other\": $other}" >vms.json
refuses "these are running: $web (\"web\")" hvtrace record --kvm --vm db -o /tmp/none.hvt

# Two recorders at once, and somebody else reading the top level's buffer.
exec 4<$tracefs/per_cpu/cpu0/trace_pipe_raw
start -o both.hvt --events kvm_entry,kvm_exit,sched:sched_switch
hvtrace record --kvm --vm web --duration 500ms -o web.hvt
stop INT
exec 4<&-
left_nothing "two recordings"

mkdir /tmp/small
mount -t tmpfs -o size=128k small /tmp/small
refuses "No space left" hvtrace record --kvm --duration 60s -o /tmp/small/full.hvt
cp /tmp/small/full.hvt .
left_nothing "a full disk"
kill $web $other
wait

start --buffer-size 16K -o lossy.hvt
kill -STOP "$recorder"
known-exits -r 40 >/dev/null
kill -CONT "$recorder"
stop TERM
said " lost"

start -o killed.hvt
known-exits -r 5 >/dev/null
await "hvtrace info killed.hvt 2>&1 | grep -q kvm_exit"
kill -KILL "$recorder"
wait "$recorder" || true
await "state | cmp -s /tmp/before -"

# Killed together with the process that would clean up after it.
start -o /tmp/abandoned.hvt --events sched_switch,cfs_throttle
read -r janitor <"/proc/$recorder/task/$recorder/children" || true
kill -KILL "$janitor" "$recorder"
wait "$recorder" || true
grep -q "hvtrace_$recorder/cfs_throttle" $tracefs/kprobe_events || fail "it left no probe to remove"

# The next run removes what that left, but cannot remove its own instance while a stranger is in it.
start -o /tmp/held.hvt --events sched_switch,cfs_throttle
exec 4<"$tracefs/instances/hvtrace-$recorder/trace_pipe"
kill "$recorder"
wait "$recorder" || true
said "in use by another program"
exec 4<&-

echo 0 >/sys/devices/system/cpu/cpu1/online
start -o hotplug.hvt
echo 1 >/sys/devices/system/cpu/cpu1/online
taskset 2 known-exits -r 5 >hotplug.truth.json
stop HUP
said "CPU 1 is offline"
said "removed the tracefs instance"
left_nothing "a killed run and an offline CPU"

# A VM that spins in a cgroup whose parent has a quota. It shares CPU 1 with a real-time thread.
cgroups=/sys/fs/cgroup
mount -t cgroup2 cgroups $cgroups
echo +cpu >$cgroups/cgroup.subtree_control
mkdir -p $cgroups/slice/web
echo '20000 100000' >$cgroups/slice/cpu.max
taskset 2 known-exits -r 1000000 -s 1000000 -l 0 >/dev/null &
web=$!
echo $web >$cgroups/slice/web/cgroup.procs
taskset 2 sleep 1000 &
sleeper=$!
workload fifo $sleeper 50
echo "{\"web\": $web, \"vcpu\": $(vcpu_of $web), \"sleeper\": $sleeper}" >quota.truth.json
start -o quota.hvt
keeps_to_cpu_0
# A parent sleeps in state D until the child of its vfork ends.
workload vfork
throttles() { sed -n 's/^nr_throttled //p' $cgroups/slice/cpu.stat; }
await "[ \$(throttles) -gt $(($(throttles) + 5)) ]"
stop INT
kill $web $sleeper
wait
left_nothing "probes and stacks"

# Without kprobes and without symbols, it records the rest.
echo 2 >/proc/sys/kernel/kptr_restrict
unshare -m sh -c "mount -o bind /dev/full $tracefs/kprobe_events
    hvtrace record --kvm -o bare.hvt -- known-exits -r 5" >bare.truth.json 2>/tmp/said
echo 0 >/proc/sys/kernel/kptr_restrict
said "without kprobes"
said "without stacks"

chmod 1777 /tmp
refuses "needs root" su nobody -c "$(which hvtrace) record --kvm -o /tmp/none.hvt"
refuses "free memory" hvtrace record --kvm --buffer-size 64G -o /tmp/none.hvt
refuses "no event .kvm_exits" hvtrace record --kvm --events kvm_exits -o /tmp/none.hvt
refuses "tracefs is not mounted" unshare -m sh -c \
    "umount $tracefs; umount -l /sys/kernel/debug; hvtrace record --kvm -o /tmp/none.hvt"
rmmod kvm_amd kvm
refuses "no KVM events" hvtrace record --kvm -o /tmp/none.hvt
hvtrace record --linux -o linux.hvt -- sleep 0.1
left_nothing "a refusal, or a recording without KVM"
[ ! -e /tmp/none.hvt ] || fail "a refusal left a file"
