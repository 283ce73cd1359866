# shellcheck shell=bash
# A minimal Debian with systemd, as an archive, to install the package in.
debian_packages debootstrap
debian_mirror
# shellcheck source=labs/lib/debian.sh
source labs/lib/debian.sh
# shellcheck disable=SC2317 # called through cached
make_debian_root() {
    as_root rm -rf --one-file-system "$1/root"
    as_root debootstrap --variant=minbase --include=systemd bookworm "$1/root" "$(debian_mirror_url)" >/dev/null
    as_root tar -c --exclude='./var/cache/apt/*' --exclude='./var/lib/apt/lists/*' -C "$1/root" . >"$1/debian.tar"
    as_root rm -rf --one-file-system "$1/root"
}
cached "$lab_cache/debian-root" make_debian_root
