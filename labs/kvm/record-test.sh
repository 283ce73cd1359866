#!/bin/sh
# Runs in the KVM lab. It checks what the recorder says and leaves behind; the test step that
# starts it checks the traces.
set -eu
tracefs=/sys/kernel/tracing

fail() {
    echo "FAILED: $*"
    cat /tmp/said
    exit 1
}
state() (cd $tracefs && ls instances && cat tracing_on set_event trace_clock buffer_size_kb trace_options)
left_nothing() { state | diff /tmp/before - || fail "$1 changed tracefs"; }
said() { grep -q "$1" /tmp/said || fail "it did not say: $1"; }
await() {
    for _ in $(seq 300); do
        if eval "$1"; then return; fi
        sleep 0.1
    done
    fail "this never came true: $1"
}
# refuses WORDS COMMAND...
refuses() {
    words=$1 status=0
    shift
    "$@" 2>/tmp/said || status=$?
    [ $status = 2 ] || fail "$* gave status $status"
    said "$words"
    echo "refused: $(tail -n 1 /tmp/said)"
}
# Starts a recorder, as $recorder.
start() {
    : >/tmp/said
    hvtrace record --kvm "$@" 2>/tmp/said &
    recorder=$!
    await "grep -q 'recording ' /tmp/said"
}
stop() {
    kill -"$1" "$recorder"
    wait "$recorder" || fail "the recorder failed"
}

# An instance starts with the top level's options, and these would spoil a recording.
echo 0 >$tracefs/options/overwrite
echo 1 >$tracefs/options/stacktrace
# Until any instance is first used, the kernel keeps the top level buffer at a token size.
echo 64 >$tracefs/buffer_size_kb
state >/tmp/before
: >/tmp/said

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
[ "$(cat "$tracefs/instances/hvtrace-$recorder/tracing_on")" = 0 ] || fail "a killed run still traces"

# The next run removes that instance, but cannot remove its own while a stranger is in it.
start -o /tmp/held.hvt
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

chmod 1777 /tmp
refuses "needs root" su nobody -c "$(which hvtrace) record --kvm -o /tmp/none.hvt"
refuses "free memory" hvtrace record --kvm --buffer-size 64G -o /tmp/none.hvt
refuses "no event .kvm_exits" hvtrace record --kvm --events kvm_exits -o /tmp/none.hvt
refuses "tracefs is not mounted" unshare -m sh -c \
    "umount $tracefs; umount -l /sys/kernel/debug; hvtrace record --kvm -o /tmp/none.hvt"
rmmod kvm_amd kvm
refuses "no KVM events" hvtrace record --kvm -o /tmp/none.hvt
left_nothing "a refusal"
[ ! -e /tmp/none.hvt ] || fail "a refusal left a file"
