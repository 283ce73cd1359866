#!/bin/sh
# Runs in dom0 for labs/plant-faults. In the guest `web`, `app` wakes every 10 ms. The guest's
# `gfault` holds it up once. Later the domain `hfault`, which has far more weight, takes its CPU.
# Each side records by itself.
set -eu

commands=0
console_of() { echo "/var/log/xen/guest-$1.log"; }

# boot NAME TYPE: starts a guest on CPU 1, which runs each line that arrives on its console.
boot() {
    # shellcheck disable=SC2016 # for the guest's shell
    guest "$1" "$2" 1 'stty -echo </dev/hvc0; while read -r line; do eval "$line"; done </dev/hvc0'
    xl vcpu-pin "$1" all 1
}

# start_in NAME COMMAND: has the guest run it after those before, and returns at once.
start_in() { echo "$2" >"$(xenstore-read "/local/domain/$(xl domid "$1")/console/tty")"; }

# await NAME: returns when the guest has run all its commands.
await() {
    commands=$((commands + 1))
    start_in "$1" "echo DONE\$(($commands))."
    for _ in $(seq 100); do
        sleep 0.2
        if grep -q "DONE$commands\." "$(console_of "$1")"; then return; fi
    done
    echo "the guest $1 does not answer"
    tail -n 25 "$(console_of "$1")"
    exit 125
}

# fetch NAME FILE: prints a file of the guest's, which comes through its console.
fetch() {
    mark=FILE$commands
    start_in "$1" "base64 $2 | sed 's/^/$mark:/'"
    await "$1"
    tr -d '\r' <"$(console_of "$1")" | sed -n "s/^$mark://p" | base64 -d
}

# record_pair TYPE
record_pair() {
    name=xen-$1
    boot web "$1"
    xl sched-credit2 -d web -w 1
    # shellcheck disable=SC2016 # for the guest's shell
    start_in web 'hvtrace record --linux -o /tmp/guest.hvt 2>/tmp/said & recorder=$!'
    start_in web "until grep -qs 'recording ' /tmp/said; do sleep 0.1; done"
    await web

    hvtrace record --xen --groups sched,hvm-entryexit --duration 2s -o "$name.host.hvt" &
    recorder=$!
    sleep 0.3
    start_in hfault 'workload hog hfault 0 900 55 0 1 >/tmp/measured'
    # shellcheck disable=SC2016 # for the guest's shell
    start_in web '{ workload hog gfault 50 400 35 0 1 & workload tick app 10 1400; wait $!; } >/tmp/measured'
    # shellcheck disable=SC2016 # for the guest's shell
    start_in web 'kill -INT $recorder; wait $recorder'
    wait $recorder

    fetch web /tmp/said
    fetch web /tmp/guest.hvt >"$name.guest.hvt"
    fetch web /tmp/measured >/tmp/guest
    fetch hfault /tmp/measured >/tmp/host
    guest=$(tr '\n' , </tmp/guest)
    host=$(tr '\n' , </tmp/host)
    echo "{$causes, \"guest\": [${guest%,}], \"host\": [${host%,}]}" | tee "$name.truth.json"
    xl destroy web
}

causes='"causes": [{"kind": "vcpu", "culprit": "hfault", "side": "host"}, {"kind": "thread", "culprit": "gfault", "side": "guest"}]'
boot hfault pv
xl sched-credit2 -d hfault -w 65535
record_pair pv
record_pair pvh
