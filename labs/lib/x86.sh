# shellcheck shell=bash
# What xen-lab and kvm-lab share: options, the package cache, RAM disks and QEMU.
# The caller defines `usage`, and `lab_option NAME VALUE` for its own options.

set -Eeuo pipefail
lab=${0##*/}
die() { echo "$lab: $*" >&2; exit 125; }
trap 'die "failed at line $LINENO"' ERR
# shellcheck source=labs/lib/debian.sh
source "$(dirname "${BASH_SOURCE[0]}")/debian.sh"

cpus=2 limit=300 script='' out='' copy=() clock=()

# parse_options ARG...: leaves the words that follow the options in `command`.
# shellcheck disable=SC2034 # the labs read these
parse_options() {
    local file
    while [[ ${1-} == -* ]]; do
        [[ $1 == -h || $1 == --help ]] && { usage; exit; }
        (($# > 1)) || die "$1: unknown option or missing value (see --help)"
        case $1 in
            --cpus) cpus=$2 ;;
            --icount) clock=(-icount "shift=$2,sleep=off") ;;
            --run) script=$2 ;;
            --out) out=$2 ;;
            --timeout) limit=$2 ;;
            --copy) copy+=("$2"); while [[ ${3--} != -* ]]; do shift; copy+=("$2"); done ;;
            *) lab_option "$1" "$2" || die "unknown option $1 (see --help)" ;;
        esac
        shift 2
    done
    command=("$@")
    (($#)) || [[ -f $script ]] || die "--run must name a script file (see --help)"
    for file in "${copy[@]}"; do [[ -f $file ]] || die "--copy: no such file: $file"; done
}

# cached DIR FILL: run FILL DIR unless it has succeeded before. Labs may start side by side.
cached() {
    mkdir -p "$1"
    {
        flock 9
        if [[ ! -e $1/ready ]]; then
            echo "$lab: downloading into $1" >&2
            "$2" "$1" >&2
            touch "$1/ready"
        fi
    } 9>"$1/lock"
}

# new_root DIR: an empty tree with Debian's links from /bin, /sbin and /lib into /usr.
new_root() {
    rm -rf "$1"
    mkdir -p "$1"/usr/{bin,sbin,lib}
    ln -s usr/bin usr/sbin usr/lib "$1"
}

# loader_of ROOT: sets `loader` to a command that runs ROOT's programs with ROOT's libraries.
loader_of() {
    libs=$1/lib/x86_64-linux-gnu
    loader=("$libs/ld-linux-x86-64.so.2" --library-path "$libs")
}

# use_release 4.17|4.20: the Debian release with that Xen, which also supplies QEMU and busybox.
use_release() {
    xen=$1
    case $xen in
        4.17) suite=bookworm ;;
        4.20) suite=trixie ;;
        *) die "--xen takes 4.17 or 4.20" ;;
    esac
    cache=$lab_cache/$suite root=$lab_cache/$suite/root
    busybox=$root/bin/busybox
    loader_of "$root"
    cached "$cache" fetch_release
}

fetch_release() {
    new_root "$root"
    debian_open "$cache/apt" "$suite" amd64
    debian_download_tree busybox-static xz-utils zstd "xen-hypervisor-$xen-amd64" "xen-utils-$xen" \
        qemu-system-x86 qemu-system-xen
    debian_download_kernel linux-image-amd64
    debian_unpack "$root"

    # Unpacking the kernel here saves several emulated seconds on every boot.
    local magic=$'\xfd7zXZ' unpack=xz start
    grep -q '^CONFIG_KERNEL_ZSTD=y' "$root"/boot/config-* && magic=$'\x28\xb5\x2f\xfd' unpack=zstd
    start=$(LC_ALL=C grep -abo -m1 -F "$magic" "$root"/boot/vmlinuz-* | awk -F: 'NR == 1 {print $1}')
    tail -c "+$((start + 1))" "$root"/boot/vmlinuz-* | # the bytes after the stream make this fail
        "${loader[@]}" "$root/bin/$unpack" -dc >"$cache/vmlinux" 2>/dev/null || [[ -s $cache/vmlinux ]]
    gzip -dc "$root/boot/xen-$xen-amd64.gz" >"$cache/xen"
}

# start_ramdisk: makes `work`, which is removed at exit, and in it the tree `fs` with busybox.
start_ramdisk() {
    work=$(mktemp -d) qemu_pid=''
    trap '[[ -z $qemu_pid ]] || kill "$qemu_pid" 2>/dev/null; rm -rf "$work"' EXIT
    fs=$work/fs
    mkdir -p "$fs"/{bin,dev,lib,lib64,modules,out,proc,sys,tmp}
    chmod 1777 "$fs/tmp"
    cp "$busybox" "$fs/bin"
    : >"$fs/modules/order"
}

# Reads a list of libraries in ldd's format; the first copy of each one wins.
add_libraries() { awk '$3 ~ /^\// {print $3}' | xargs -r cp -Ln -t "$fs/lib"; }

# add_programs ROOT DIR FILE...: copy programs of the unpacked tree ROOT, with their libraries.
add_programs() {
    local file libs loader
    loader_of "$1"
    cp -n "${loader[0]}" "$fs/lib64"
    for file in "${@:3}"; do
        cp "$file" "$fs/$2"
        "${loader[@]}" --list "$file" | add_libraries
    done
}

# add_user_files DIR: the script, and the files of --copy with their libraries.
add_user_files() {
    local file
    cp "$script" "$fs/script"
    for file in "${copy[@]}"; do
        cp "$file" "$fs/$1"
        { ldd "$file" 2>/dev/null || true; } | add_libraries
    done
}

# add_modules ROOT NAME...: copy kernel modules, each queued in /modules/order after those it needs.
add_modules() {
    local name file needs
    for name in "${@:2}"; do
        name=${name//-/_}
        file=$(find "$1/lib/modules/" -name "${name//_/[_-]}.ko*" -print -quit)
        [[ -n $file && ! -e $fs/modules/$name.ko ]] || continue # built in, or already queued
        if [[ $file == *.xz ]]; then "$busybox" xzcat "$file"; else cat "$file"; fi >"$fs/modules/$name.ko"
        IFS=, read -ra needs <<<"$(tr '\0' '\n' <"$fs/modules/$name.ko" | sed -n 's/^depends=//p')"
        add_modules "$1" "${needs[@]}"
        echo "$name" >>"$fs/modules/order"
    done
}

# pack_ramdisk NAME: archive the tree as it stands into work/NAME.
pack_ramdisk() { (cd "$fs" && find . | "$busybox" cpio -o -H newc -R 0:0 2>/dev/null) >"$work/$1"; }

# start_qemu ARG...: runs in `work`, so that ARGs can use plain relative names.
start_qemu() {
    (cd "$work" && QEMU_MODULE_DIR=$libs/qemu exec timeout -k 5 "$limit" \
        "${loader[@]}" "$root/usr/bin/qemu-system-x86_64" -L "$root/usr/share/qemu" -L "$root/usr/share/seabios" \
        -nodefaults -display none -no-reboot -accel "tcg${tcg_options-}" -nic none -smp "$cpus" "${clock[@]}" "$@" \
        </dev/null 2>qemu.log) &
    qemu_pid=$!
}

# wait_for_script LOG STATUS CONSOLE: show LOG until QEMU ends. Unless the machine wrote
# the script's exit status to the file STATUS, show the end of CONSOLE and exit.
wait_for_script() {
    local status=0
    tail -n +1 -s 0.2 -f --pid="$qemu_pid" "$1" &
    wait "$qemu_pid" || status=$?
    qemu_pid=''
    wait
    [[ -s $2 ]] && return
    grep -v 'TCG doesn.t support' "$work/qemu.log" >&2 || true
    tail -n 30 "$3" >&2 || true
    ((status == 124 || status == 137)) && { echo "$lab: timed out after $limit s" >&2; exit 124; }
    die "the machine stopped before the script ended"
}
