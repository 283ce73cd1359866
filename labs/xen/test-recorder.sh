#!/bin/sh
# Runs in dom0 of a three-CPU Xen for `cargo xtask test xen-recorder`, which checks the traces that
# it leaves. What can only be seen from inside is checked here.
failures=0
fail() { echo "FAILED: $*"; failures=$((failures + 1)); }
ok() { "$@" || fail "$*"; }

# says STATUS TEXT COMMAND...
says() {
    status=$1 text=$2
    shift 2
    "$@" 2>/tmp/message
    [ $? = "$status" ] && grep -qF "$text" /tmp/message && return
    fail "$* should give $status and say '$text', not: $(cat /tmp/message)"
}

# Whatever Xen has logged since the last recorder ended. This also switches tracing off.
leftovers() { hvtrace xentrace -X -T 0.001 | wc -c; }
mask_is() { hvtrace list --xen --json | tr -d ' \n' | grep -q "\"mask\":$(($1))[,}]"; }
as_found() {
    mask_is 0x0ffff000 || fail "the event mask is changed after $1"
    [ "$(leftovers)" = 0 ] || fail "Xen has records after $1"
}

# started FILE COMMAND...: in the background, until FILE has records.
started() {
    file=$1
    shift
    "$@" &
    recorder=$!
    until [ "$(stat -c %s "$file" 2>/dev/null || echo 0)" -gt 0 ]; do
        kill -0 $recorder || return
        sleep 0.2
    done
}
stop_with() { kill "-$1" $recorder; ok wait $recorder; }
paused_domain() {
    ok xl create -q -p -e /dev/null "name='$1'" "type='pv'" memory=128 "kernel='/boot/vmlinux'"
}

ln -s /usr/local/bin/hvtrace /tmp/xentrace
mkdir /tmp/small && mount -t tmpfs -o size=512k small /tmp/small

echo "-- refusals, before Xen has buffers"
echo old >/tmp/old
for command in 'xentrace /tmp/old' 'record --xen -o /tmp/new.hvt'; do
    says 2 'needs root' su nobody -c "/usr/local/bin/hvtrace $command"
    mv /dev/xen /dev/hidden
    # shellcheck disable=SC2086 # the words are arguments
    says 2 'no Xen here' hvtrace $command
    mv /dev/hidden /dev/xen
done
says 2 'there is no CPU 9' /tmp/xentrace -c 9 /tmp/old
says 2 'cannot go to a terminal' sh -c '/tmp/xentrace >/dev/console'
[ "$(cat /tmp/old)" = old ] || fail "a refusal changed the output file"
[ ! -e /tmp/new.hvt ] || fail "a refusal left a file"
hvtrace list --xen | grep -q 'no buffers yet' || fail "a refusal allocated buffers"

echo "-- a guest's traces"
ok guest worker pvh 1 'while :; do usleep 20000; done'
paused_domain frozen
ok hvtrace record --xen --producer-buffers 1024 --duration 2s -o record.hvt
as_found "record"
xl dmesg | sed -n 's/.*Detected \([0-9]*\)\.\([0-9]*\) MHz.*/\1\2/p' >khz

# The guest runs only inside the trace, so that no exit is cut off.
xl pause worker
started exits.xentrace /tmp/xentrace -D exits.xentrace
says 2 'in use' hvtrace record --xen -o /tmp/new.hvt
says 2 'in use' /tmp/xentrace /tmp/old
xl unpause worker; sleep 1; xl pause worker
stop_with INT
as_found "xentrace and SIGINT"

started late.hvt hvtrace record --xen --groups sched-min -o late.hvt
paused_domain late; xl unpause late; xl pause late
stop_with TERM
as_found "record and SIGTERM"
xl unpause worker

echo "-- through an agent"
ok ip link set lo up
hvtrace agent 2>/tmp/agent &
agent=$!
until grep -q listening /tmp/agent || ! kill -0 $agent; do sleep 0.2; done
ok hvtrace record --remote 127.0.0.1 --xen --groups sched --duration 500ms -o /tmp/remote.hvt
hvtrace summary --strict /tmp/remote.hvt | grep -q worker || fail "the agent's trace lacks the guest"
kill $agent; ok wait $agent
as_found "an agent's recording"

echo "-- masks and flags"
ok hvtrace record --xen --xen-cpus 1 --groups sched --duration 500ms -o cpu1.hvt
ok xentrace -D -T 1 after-cpu1.xentrace 2>/dev/null
says 0 'keep that size' /tmp/xentrace -D -S 8 -c 1- -e 0x21000 -t 100000 -s 10 -T 1 flags.xentrace
ok /tmp/xentrace -D -M 16K -T 1 >memory.xentrace
{ /tmp/xentrace || touch /tmp/pipe-failed; } | head -c 100 >/dev/null
[ ! -e /tmp/pipe-failed ] || fail "a closed pipe is an error"
as_found "the flags"

ok /tmp/xentrace -x -e sched -T 0.1 /dev/null
ok hvtrace record --xen --groups hvm --duration 100ms -o /tmp/new.hvt
mask_is 0x2f000 || fail "record did not put back the mask that -x left"
[ "$(leftovers)" -gt 0 ] || fail "record did not leave tracing on"
ok hvtrace mask --xen --groups all >/dev/null

echo "-- a full disk"
says 2 'No space left' /tmp/xentrace -s 1 -T 100 /tmp/small/full.xentrace
as_found "xentrace on a full disk"
mv /tmp/small/full.xentrace .
says 2 'No space left' hvtrace record --xen --duration 100s -o /tmp/small/full.hvt
as_found "record on a full disk"
mv /tmp/small/full.hvt .
says 2 'reserve of 5 MiB' /tmp/xentrace -r 5 -T 100 /tmp/small/reserve
says 2 'cannot create' /tmp/xentrace /tmp/no/such/file
as_found "the disk reserve"

echo "-- an offline CPU"
ok xen-hptool cpu-offline 2 >/dev/null
says 2 'CPU 2 is offline' hvtrace record --xen --xen-cpus 2 -o /tmp/new.hvt
says 0 'CPU 2 is offline' /tmp/xentrace -c 1-2 -T 0.1 /dev/null
as_found "an offline CPU"

# The shell does not say which program of a pipeline crashed.
dmesg | grep -A1 -E 'segfault|traps:'
exit $((failures > 0))
