#!/bin/sh
# Records a pause, and a cap of 20% under credit2, with Xen's own xentrace:
#   labs/xen-lab --icount 2 --run samples/xen/limits.recipe.sh --out DIR
set -e
guest web pv 1 'while :; do :; done'

# Takes the scheduler's records and the hypercalls, and stops when the command has run.
record() {
    name=$1
    shift
    xentrace -D -S 512 -e 0x22f000 -c all "$name.xentrace" &
    usleep 200000
    "$@"
    kill -INT $!
    wait
}

pause_briefly() {
    xl pause web
    usleep 300000
    xl unpause web
    usleep 100000
}

# The guest gets CPU 1 to itself.
xl cpupool-cpu-remove Pool-0 1
xl cpupool-create 'name="credit2"' 'sched="credit2"' 'cpus=["1"]'
xl cpupool-migrate web credit2
record paused pause_briefly
xl sched-credit2 -d web -c 20
record credit2-cap usleep 300000
