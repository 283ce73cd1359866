# shellcheck shell=bash
# barectf and LTTng-UST, to time the tracer against.
debian_packages lttng-tools liblttng-ust-dev python3-barectf
