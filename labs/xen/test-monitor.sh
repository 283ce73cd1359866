#!/bin/sh
# Runs in dom0: two guests spin on one CPU. The monitor agrees with xl on their CPU time, and its
# window names the one that keeps the other waiting.
set -eux

cat >/tmp/rules.toml <<'END'
[[rule]]
vm = "web"
require = "share(runnable) < 20%"
END
for name in web batch; do
    guest $name pvh 1 'while :; do :; done'
    xl pause $name
    xl vcpu-pin $name 0 1
done
xl unpause web
xl unpause batch
hvtrace monitor --xen --once --budget 1 --rules /tmp/rules.toml --evidence evidence >traced.prom 2>said
grep 'broke: .*web.*batch' said
grep '^hvtrace_vm_lost_seconds_total{vm="web",.*cause="vcpu"} 0\.[1-9]' traced.prom
hvtrace info --strict evidence/*.hvt >/dev/null

xl pause web
xl pause batch
ours=$(hvtrace monitor --xen --once | sed -n 's/^hvtrace_vm_cpu_seconds_total{vm="web".* //p')
theirs=$(xl list web | awk 'END { print $NF }')
# xl gives tenths of a second.
awk "BEGIN { exit !($theirs > 0 && $ours - $theirs < 0.1 && $theirs - $ours < 0.1) }"
