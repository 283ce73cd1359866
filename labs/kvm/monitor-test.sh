#!/bin/sh
# Runs in the KVM lab: Prometheus scrapes the monitor while VMs start, suffer and stop.
# The VMs have CPU 1 to themselves, so that only what is planted delays them.
set -eu
# shellcheck source=labs/kvm/checks.sh
. /lab/checks.sh
cgroups=/sys/fs/cgroup

# vm NAME FLAG...: starts one in a cgroup of its own, as $vm.
vm() {
    name=$1
    shift
    mkdir -p "$cgroups/$name"
    # known-exits takes the word after -n for its threads' names, and hvtrace for the VM's.
    sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$cgroups/$name" \
        taskset 2 known-exits -r 100000000 -m 0 "$@" -n "--name=$name" &
    vm=$!
}
spinning() { vm "$1" -p 0 -i 0 -l 0 -s 1000000000; }
end() {
    kill -KILL "$@"
    wait "$@" 2>/dev/null || true
}

metrics() { wget -qO- http://127.0.0.1:9466/metrics; }
query() { wget -qO- --post-data "query=$1" http://127.0.0.1:9090/api/v1/query 2>/dev/null; }
finds() { query "$1" | grep -q '"value"'; }
# An emulator on a busy host is slow, so this is more patient than `await`.
eventually() {
    for _ in $(seq 120); do
        if "$@"; then return; fi
        sleep 1
    done
    fail "this never came true: $*"
}
fires() { finds "ALERTS{alertstate=\"firing\",alertname=\"$1\",vm=\"$2\"}"; }
never_fired() {
    query "count_over_time(ALERTS{alertstate=\"firing\",alertname=\"$1\",vm=\"$2\"}[1h])" |
        grep -q '"result":\[\]' || fail "$1 fired for $2"
}
# reported PATTERN: the log has such a line, and so has the report that the line names.
reported() {
    eventually grep -qE "broke: $1" /tmp/said
    line=$(grep -E "broke: $1" /tmp/said | head -n 1)
    echo "$line"
    report=${line##*; see }
    grep -qE "$1" "$report" || fail "$report does not have: $1"
    hvtrace info --strict "${report%.txt}.hvt" >/dev/null
}
# compare NAME PID: stops the VM, and keeps the monitor's totals beside the kernel's.
compare() {
    echo max >"$cgroups/$1/cpu.max"
    kill -STOP "$2"
    sleep 2
    metrics >"$1.prom"
    cp "$cgroups/$1/cpu.stat" "$1.cpu.stat"
    cat "$(dirname "$(grep -l name= /proc/"$2"/task/*/comm)")/schedstat" >"$1.schedstat"
    cat /sys/kernel/debug/kvm/"$2"-*/exits >"$1.exits"
}

taskset -p 1 $$ >/dev/null
ip link set lo up
mount -t cgroup2 cgroups $cgroups
echo +cpu >$cgroups/cgroup.subtree_control
state >/tmp/before

# The packaged alerts, with seconds in place of minutes.
sed 's/\[5m\]/[20s]/g; s/for: 5m/for: 10s/' /lab/alerts.yml >/tmp/alerts.yml
cat >/tmp/prometheus.yml <<'END'
global: { scrape_interval: 4s, evaluation_interval: 4s }
rule_files: [alerts.yml]
scrape_configs:
  - { job_name: hvtrace, static_configs: [{ targets: ["127.0.0.1:9466"] }] }
END
prometheus --config.file /tmp/prometheus.yml --storage.tsdb.path /tmp/tsdb \
    --web.listen-address 127.0.0.1:9090 2>prometheus.log &
hvtrace monitor --kvm --listen 9466 --budget 25 --rules /lab/rules.toml --evidence /out/evidence \
    --textfile /out/hvtrace.prom 2>/tmp/said &
monitor=$!
eventually finds 'hvtrace_vms == 0'

echo "A quota"
spinning capped
echo '20000 100000' >$cgroups/capped/cpu.max
eventually fires HvtraceVmThrottled capped
reported 'capped .*quota'
compare capped $vm
end $vm
never_fired HvtraceVmCpuContention capped

echo "A neighbour"
vm web -s 300000 -p 9 -i 1 -w 10000
web=$vm
echo 10 >$cgroups/web/cpu.weight
spinning batch
eventually fires HvtraceVmCpuContention web
reported 'web .*batch'
eventually finds 'increase(hvtrace_vm_lost_seconds_total{vm="web",cause="vcpu"}[5m]) > 0'
while read -r expression; do
    eventually finds "$expression"
done </lab/dashboard.queries
end $vm
compare web $web
end $web
never_fired HvtraceVmThrottled web

echo "VMs come and go"
for round in 1 2 3; do
    vm "short$round" -p 1 -i 1 -w 100000
    eventually finds "hvtrace_vm_exits_total{vm=\"short$round\"} > 0"
    end $vm
done
eventually finds 'absent(hvtrace_vm_vcpus) and on () hvtrace_vms == 0'
for name in $(sed -n 's/^# TYPE \(.*\) counter/\1/p' web.prom) hvtrace_vm_delay_seconds_bucket; do
    finds "max(resets(${name}[1h])) == 0" || fail "$name fell"
done
finds 'sum(hvtrace_monitor_errors_total) == 0' || fail "a task of the monitor failed"
finds 'hvtrace_trace_windows_total{trigger="trouble"} > 0' || fail "no window was for trouble"

kill $monitor
wait $monitor || fail "the monitor failed"
left_nothing "the monitor"

echo "A full disk"
mkdir /tmp/full
mount -t tmpfs -o size=4k full /tmp/full
head -c 4096 /dev/zero >/tmp/full/ballast
spinning one
one=$vm
spinning two
echo 10 >$cgroups/two/cpu.weight
hvtrace monitor --kvm --listen 9466 --textfile /tmp/full/hvtrace.prom \
    --rules /lab/rules.toml --evidence /tmp/full 2>/tmp/said &
monitor=$!
eventually grep -q 'broke: .*one' /tmp/said
said 'evidence was not saved'
said 'the text file is out of date'
metrics | grep -q 'lost_seconds_total{vm="two".*"vcpu"} [0.]*[1-9]' || fail "the full disk cost the causes"
[ "$(ls /tmp/full)" = ballast ] || fail "it left files on the full disk"
kill $monitor
wait $monitor
end $one $vm
