# shellcheck shell=bash
# Debian's Prometheus and promtool. They are only unpacked: installing them would start a server.
debian_mirror
# shellcheck source=labs/lib/debian.sh
source labs/lib/debian.sh
# shellcheck disable=SC2317 # called through cached
fetch_prometheus() {
    debian_open "$1/apt" bookworm amd64
    debian_download prometheus
    debian_unpack "$1/root"
}
cached "$lab_cache/prometheus" fetch_prometheus
