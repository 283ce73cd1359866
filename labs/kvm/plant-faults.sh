#!/bin/sh
# Runs in the KVM lab for labs/plant-faults. For each request, `web` computes for 2.4 ms, writes to a port and
# halts for 10 ms. `batch` shares the one CPU, and either sleeps or spins.
set -eu

# record NAME DURATION PORT_WRITES BATCH_NICENESS BATCH_FLAG...
record() {
    name=$1 duration=$2 writes=$3 niceness=$4
    shift 4
    # known-exits takes the word after -n for its threads' names, and hvtrace for the VM's.
    known-exits -r 1000000 -s 300000 -p "$writes" -m 0 -i 1 -w 10000 -n --name=web &
    web=$!
    known-exits -r 1000000 -p 0 -m 0 -i 0 "$@" -n --name=batch &
    batch=$!
    sleep 1
    for thread in /proc/"$batch"/task/*; do renice -n "$niceness" -p "${thread##*/}"; done
    hvtrace record --kvm --duration "$duration" -o "$name.hvt"
    kill $web $batch
    wait
}

record kvm-quiet 1s 9 0 -w 200000
record kvm-quiet-again 1500ms 9 0 -w 200000
# With the doorbell's, that is twelve writes a request in place of ten.
record kvm-more-exits 1s 11 0 -w 200000
record kvm-noisy 1s 9 -10 -l 0 -s 1000000000
record kvm-cured 1s 9 19 -l 0 -s 1000000000
