# shellcheck shell=bash
# Other people's readers for profiles: Go's pprof, and an SVG renderer.
command -v go >/dev/null || debian_packages golang-go
debian_packages librsvg2-bin
