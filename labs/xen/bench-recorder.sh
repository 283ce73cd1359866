#!/bin/sh
# Runs in dom0 for `cargo xtask bench xen-recorder`. A guest exits as fast as it can, while
# each recorder in turn takes every event through xentrace's default buffers of 32 pages.
set -e
guest busy pvh 1 'while :; do read -r line </proc/uptime; done'
xl sched-credit2 -d Domain-0 -w 4096
xentrace -D -S 32 -T 1 /dev/null
for round in 1 2 3 long; do
    seconds=3
    [ "$round" != long ] || seconds=12
    cpu-time "peer-$round.time" xentrace -D -T $seconds "peer-$round.trace"
    cpu-time "xentrace-$round.time" hvtrace xentrace -D -T $seconds "xentrace-$round.trace"
    cpu-time "record-$round.time" hvtrace record --xen --duration "${seconds}s" -o "record-$round.trace"
done
xl pause busy
