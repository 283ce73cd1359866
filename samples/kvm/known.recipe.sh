#!/bin/sh
# labs/kvm-lab --copy known-exits /usr/bin/perf --run known.recipe.sh --out DIR
# One run, seen by two tracefs instances and by perf. Kernel symbols are hidden to keep it small.
set -e
: >/tmp/empty
mount --bind /tmp/empty /proc/kallsyms
trace-cmd start -b 4000 -e kvm -e task -B scheduler -b 4000 -e sched:sched_switch -e sched:sched_wakeup
perf record -q -a -m 1024 -o /tmp/perf.data -e 'kvm:*' -e sched:sched_switch -e sched:sched_wakeup \
    known-exits -c 2 -r 10 >known.truth.json
trace-cmd stop -a -t
cat /sys/kernel/tracing/trace >known.trace.txt
trace-cmd extract -a -t -o known.dat
perf script -i /tmp/perf.data >known.perf.txt
