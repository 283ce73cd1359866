# shellcheck shell=bash
# The KVM lab, with trace-cmd.
debian_mirror
labs/kvm-lab fetch
