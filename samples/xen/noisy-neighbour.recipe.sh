#!/bin/sh
# Records noisy-neighbour.xentrace with Xen's own xentrace:
#   labs/xen-lab --run samples/xen/noisy-neighbour.recipe.sh --out DIR
set -e
guest sleeper pv 1 'while :; do usleep 5000; done'
guest worker pvh 1 'while :; do usleep 20000; cat /proc/uptime >/dev/null; done'
guest noisy pv 1 'while :; do :; done'
xl vcpu-pin Domain-0 all 0
xl vcpu-pin worker all 0
xl vcpu-pin sleeper all 1
xl vcpu-pin noisy all 1
sleep 2
xentrace -D -S 512 -e all -c all -T 2 noisy-neighbour.xentrace
xl vcpu-list
xl dmesg | grep MHz
