#!/bin/sh
# Bursts of work between short sleeps, for ever.
echo "ready: Linux $(uname -r) on $(nproc) vCPUs"
while :; do
    dd if=/dev/zero bs=64k count=4 2>/dev/null | md5sum >/dev/null
    usleep 20000
done
