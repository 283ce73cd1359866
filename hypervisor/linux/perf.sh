#!/bin/sh
# Counts a fixed loop. Under the hypervisor it goes on to sample that loop, and to be sampled.
loop='BEGIN { for (i = 0; i < 20000; i++) sum += i }'
perf stat -x , -e instructions:u,cycles:u awk "$loop"
grep -q hvtrace /proc/device-tree/hvtrace@*/compatible 2>/dev/null || exit 0

perf record -q -B -N --no-bpf-event -e instructions:u -c 500000 awk "$loop"
echo "samples $(perf script -F period | wc -l)"
echo "uncore $(strings /proc/device-tree/uncore-pmu@*/compatible) $(devmem 0x9010fe0)"
dd if=/dev/urandom of=/dev/null bs=64k count=100 2>/dev/null

# Leaves the kernel's symbols in RAM for the host. Each line is within one page in one of the copies.
cat /proc/kallsyms >symbols
{ printf '%2047s\n' ''; cat symbols; } >shifted
