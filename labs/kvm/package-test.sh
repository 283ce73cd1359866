#!/bin/sh
# Runs in the KVM lab, beside a clean Debian with systemd: the package installs there, its unit
# finds a noisy neighbour among another user's VMs, and removing it leaves nothing running.
set -eu
# shellcheck source=labs/kvm/checks.sh
. /lab/checks.sh

# Given a bare name, busybox would run its own program of that name.
debian() { chroot /debian /usr/bin/env PATH=/usr/sbin:/usr/bin "$@"; }
journal() { debian journalctl --no-pager -o cat -u hvtrace-monitor >/tmp/said; }
metrics() { wget -qO- http://127.0.0.1:9466/metrics; }
# vm NAME NICENESS FLAG...
vm() {
    name=$1 niceness=$2
    shift 2
    debian nice -n "$niceness" setpriv --reuid nobody --regid nogroup --clear-groups \
        taskset 2 /known-exits -r 100000000 -m 0 "$@" -n "--name=$name" &
}

taskset -p 1 $$ >/dev/null
await 'debian systemctl is-active basic.target >/dev/null 2>&1'
state >/tmp/before
cp /lab/known-exits /lab/hvtrace_*.deb /debian
debian sh -c 'dpkg -i /hvtrace_*.deb'
debian dpkg --verify hvtrace
debian test -s /usr/share/man/man1/hvtrace-monitor.1.gz
debian bash -c '. /usr/share/bash-completion/completions/hvtrace && complete -p hvtrace'
debian systemd-analyze verify --man=no hvtrace-monitor.service
if debian systemctl is-active hvtrace-monitor >/dev/null; then fail "installing started the monitor"; fi

chmod 666 /dev/kvm
vm web 0 -s 300000 -p 9 -i 1 -w 10000
vm batch -10 -p 0 -i 0 -l 0 -s 1000000000
await "[ \$(cat /proc/*/task/*/comm 2>/dev/null | grep -c name=) = 2 ]"
debian systemctl enable --now hvtrace-monitor
await "journal && grep -q 'broke: web .*batch' /tmp/said"
cat /tmp/said
if grep -v 'broke: ' /tmp/said | grep -q warning:; then fail "the unit lacks a privilege"; fi
metrics >unit.prom
for name in exits throttled_seconds steal_seconds lost_seconds; do
    grep -q "^hvtrace_vm_${name}_total{vm=\"web\"" unit.prom || fail "there is no $name"
done
# shellcheck disable=SC2016 # for the inner shell
debian sh -c 'hvtrace why --vm web "$(ls /var/lib/hvtrace/*.hvt | head -n 1)"' >/tmp/said
said 'batch .* held the CPU'

debian dpkg --purge hvtrace
if pidof hvtrace; then fail "the monitor outlived its package"; fi
left_nothing "the unit"
