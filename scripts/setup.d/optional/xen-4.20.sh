# shellcheck shell=bash
# The Xen 4.20 lab.
debian_mirror
labs/xen-lab --xen 4.20 fetch
