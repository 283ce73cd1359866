#!/bin/sh
# labs/kvm-lab --copy /usr/bin/perf known-exits --run samples/perf/recipe.sh --out DIR
set -eu
mkdir -p /usr/bin && ln -s /lab/perf /usr/bin/perf
quiet='--no-bpf-event -N'
events='-e kvm:kvm_entry,kvm:kvm_exit,kvm:kvm_pio,sched:sched_switch,sched:sched_waking'

# web computes, writes to a port and halts. batch only computes.
known-exits -r 1000000 -s 300000 -p 9 -m 0 -i 1 -w 5000 -n --name=web &
web=$!
known-exits -r 1000000 -p 0 -m 0 -i 0 -l 0 -s 1000000000 -n --name=batch &
batch=$!
sleep 0.3
echo "web=$web batch=$batch" >truth.txt

# shellcheck disable=SC2086 # the variables hold several words
{
    perf record $quiet -a $events -o - sleep 0.1 >pipe.data
    perf record $quiet -a $events -z -k mono -o compressed.data sleep 0.1
    perf kvm --host --guest record $quiet -a -g -e cpu-clock -F 999 -o guests.data sleep 0.2
    kill $batch
    perf record $quiet -g -e cpu-clock -F 999 -o command.data known-exits -r 20 -p 200 -l 0
    perf record $quiet -a -m 1 $events -o lost.data known-exits -r 5 -p 200 -l 0
}
kill $web

for name in pipe compressed lost; do
    perf script -i $name.data --ns --show-lost-events -F comm,tid,cpu,time,event,trace >$name.script.txt
done
perf script -i command.data >command.script.txt
perf script -i guests.data >guests.script.txt
perf report -i command.data --stdio -n --no-children -g none --sort sym >command.report.txt
perf kvm --host --guest report -i guests.data --stdio -n --no-children -g none --sort pid >guests.report.txt
cp /proc/kallsyms kallsyms
