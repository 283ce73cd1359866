#!/bin/sh
# Runs in the KVM lab, where time counts instructions. It writes the figures as JSON.
set -eu
# shellcheck source=labs/kvm/checks.sh
. /lab/checks.sh
vms=100 seconds=1800 scrape_seconds=15 exits=40000
cgroups=/sys/fs/cgroup

metrics() { wget -qO- http://127.0.0.1:9466/metrics 2>/dev/null; }
value() { metrics | sed -n "s/^$1 //p"; }
uptime() { cut -d' ' -f1 /proc/uptime; }
# in_cgroup NAME COMMAND...: in the background.
in_cgroup() {
    mkdir "$cgroups/$1"
    # shellcheck disable=SC2016 # for the inner shell
    sh -c 'echo $$ >"$0/cgroup.procs" && shift && exec "$@"' "$cgroups/$1" "$@" &
}
cpu_us() { sed -n 's/^usage_usec //p' "$cgroups/$1/cpu.stat"; }
# time_exits NAME: that cgroup gets the CPU time of so many exits.
time_exits() {
    in_cgroup "$1" known-exits -r 1 -p $exits -m 0 -i 0 -l 0 >/dev/null
    wait $!
}

ip link set lo up
mount -t cgroup2 cgroups $cgroups
echo +cpu >$cgroups/cgroup.subtree_control
in_cgroup idle known-exits -r 100000 -w 5000000
idle=$!
time_exits alone

# This budget gives one window, and then none for hours.
hvtrace monitor --kvm --budget 0.01 2>/tmp/said &
monitor=$!
await "metrics | grep -q '^hvtrace_traced_seconds_total [1-9]'"
traced=$(value hvtrace_traced_seconds_total)
time_exits watched
[ "$(value hvtrace_traced_seconds_total)" = "$traced" ] || fail "a window fell among the exits"
kill $monitor $idle
wait

for number in $(seq $vms); do
    in_cgroup "vm$number" known-exits -c 2 -r 100000 -p 1 -m 0 -i 0 -w 10000000
    echo '200000 100000' >"$cgroups/vm$number/cpu.max"
done
start=$(uptime)
in_cgroup monitor hvtrace monitor --kvm --rules /lab/rules.toml 2>/tmp/said
for _ in $(seq $((seconds / scrape_seconds))); do
    sleep $scrape_seconds
    metrics >last.prom
done
grep -qx "hvtrace_vms $vms" last.prom || fail "it does not see $vms VMs"
cat >figures.json <<END
{"exits": $exits, "alone_us": $(cpu_us alone), "watched_us": $(cpu_us watched),
 "start": $start, "end": $(uptime), "monitor_us": $(cpu_us monitor),
 "traced": $(value hvtrace_traced_seconds_total)}
END
