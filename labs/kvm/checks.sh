# shellcheck shell=dash
# What the KVM lab's tests of the recorder share.

tracefs=/sys/kernel/tracing

fail() {
    echo "FAILED: $*"
    cat /tmp/said
    exit 1
}
# A buffer that is not yet allocated counts with the size that it will get, which the kernel rounds
# up to whole pages.
buffer_pages() {
    page_data_bytes=4080
    kib=$(sed 's/.*(expanded: \(.*\))/\1/' $tracefs/buffer_size_kb)
    echo $(((kib * 1024 + page_data_bytes - 1) / page_data_bytes))
}
state() (
    cd $tracefs && ls instances && cat tracing_on set_event trace_clock trace_options kprobe_events &&
        buffer_pages
)
left_nothing() { state | diff /tmp/before - || fail "$1 changed tracefs"; }
said() { grep -q "$1" /tmp/said || fail "it did not say: $1"; }
await() {
    for _ in $(seq 900); do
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

# The thread of vCPU 0 of a process of known-exits.
vcpu_of() {
    await "grep -qs KVM /proc/$1/task/*/comm"
    grep -l KVM /proc/"$1"/task/*/comm | cut -d/ -f5
}
# Checks that every thread of the recorder may run on CPU 0 alone.
keeps_to_cpu_0() {
    allowed=$(grep -h Cpus_allowed_list /proc/"$recorder"/task/*/status | cut -f2 | sort -u)
    [ "$allowed" = 0 ] || fail "the recorder's threads may run on $allowed"
}

: >/tmp/said
