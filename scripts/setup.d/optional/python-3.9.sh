# shellcheck shell=bash
# Python 3.9, the oldest that the package supports, unpacked from Debian 11.
debian_mirror
# shellcheck source=labs/lib/debian.sh
source labs/lib/debian.sh
# shellcheck disable=SC2317 # called through cached
fetch_old_python() {
    debian_open "$1/apt" bullseye "$(dpkg --print-architecture)"
    debian_download python3.9-minimal libpython3.9-minimal libpython3.9-stdlib
    debian_unpack "$1/root"
}
cached "$lab_cache/python-3.9" fetch_old_python
