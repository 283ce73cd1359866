# shellcheck shell=bash
# The Arm lab, and Debian's perf for its Linux guest.
part arm
labs/arm64-linux --perf fetch
