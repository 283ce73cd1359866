# shellcheck shell=dash
# Functions for a script of `kvm-lab --guest`, which runs a Linux guest under QEMU inside the lab.

mount -t configfs configfs /sys/kernel/config
console=/tmp/console
commands=0

# slow_disk NAME MILLISECONDS: a disk in memory, /dev/NAME, whose every request takes that long.
slow_disk() {
    local disk=/sys/kernel/config/nullb/$1
    mkdir "$disk"
    echo 256 >"$disk/size"
    echo 1 >"$disk/memory_backed"
    # Requests are completed by a timer.
    echo 2 >"$disk/irqmode"
    echo $(($2 * 1000000)) >"$disk/completion_nsec"
    echo 1 >"$disk/power"
}

# boot_guest QEMU_ARG...: starts the VM `web`, named as libvirt would, and sets $qemu to its process.
# Its /dev/vda is for fetch_from_guest.
boot_guest() {
    mkfifo /tmp/commands.in /tmp/commands.out
    truncate -s 64M /tmp/transfer
    # Memory is charged to the cgroup that first touches it, so QEMU joins $guest_cgroups before it starts.
    (
        for cgroup in ${guest_cgroups-}; do echo 0 >"$cgroup/cgroup.procs"; done
        exec qemu-system-x86_64 -name guest=web,debug-threads=on -accel kvm -cpu host -m 256 -L /lab \
            -nodefaults -nic none -display none -no-reboot -serial file:$console -serial pipe:/tmp/commands \
            -kernel /lab/vmlinuz -initrd /lab/guest.cpio \
            -append 'console=ttyS0 quiet panic=-1 nokaslr mitigations=off cryptomgr.notests no_timer_check' \
            -drive file=/tmp/transfer,format=raw,if=none,id=transfer -device virtio-blk-pci,drive=transfer "$@"
    ) &
    qemu=$!
    await_console READY
    # The lab has one CPU. What this script starts from now on gives way, as if it ran on another.
    renice -n 19 -p $$
}

# await_console PATTERN: waits until the guest has printed it. The emulator can freeze a guest for good.
await_console() {
    for _ in $(seq 400); do
        if grep -qs "$1" $console; then return; fi
        kill -0 "$qemu" || break
        sleep 0.1
    done
    echo "the guest never printed $1"
    tail -n 25 $console
    exit 125
}

# start_in_guest COMMAND: has the guest run it after those before, and returns at once.
start_in_guest() { echo "$*" 1<>/tmp/commands.in; }

# in_guest COMMAND: the same, but returns when it is done.
in_guest() {
    commands=$((commands + 1))
    start_in_guest "$*; echo DONE$commands."
    await_console "DONE$commands\."
}

# Moves the files in the guest's /out here.
fetch_from_guest() {
    in_guest 'tar c . | dd of=/dev/vda bs=1M conv=fsync 2>/dev/null; rm -rf /out/*'
    tar xf /tmp/transfer
}

# guest_thread NAME: the id of QEMU's thread of that name, such as 'CPU 0/KVM'.
guest_thread() { grep -lx "$1" /proc/"$qemu"/task/*/comm | cut -d/ -f5; }

# start_recorder ARG...: returns when `hvtrace record` has started.
start_recorder() {
    mkfifo /tmp/said
    workload idle hvtrace record "$@" 2>/tmp/said &
    recorder=$!
    exec 5</tmp/said
    rm /tmp/said
    while read -r line <&5; do
        echo "$line"
        case $line in *'recording '*) return ;; esac
    done
    exit 1
}

stop_recorder() {
    kill -INT "$recorder"
    cat <&5
    wait "$recorder"
}

# write_truth NAME MEMBERS: writes NAME.truth.json, with these members and each side's /tmp/measured.
write_truth() {
    local guest host
    in_guest "sed 's/^/MEASURED $1 /' /tmp/measured"
    guest=$(tr -d '\r' <$console | sed -n "s/^MEASURED $1 //p" | tr '\n' ,)
    host=$(tr '\n' , </tmp/measured)
    echo "{$2, \"guest\": [${guest%,}], \"host\": [${host%,}]}" | tee "$1.truth.json"
    # The emulator may freeze later on.
    tar c . | dd of=/dev/vda bs=1M iflag=fullblock conv=fsync 2>/dev/null
}
