# shellcheck shell=bash
# The Xen 4.17 lab, with xenalyze.
debian_mirror
labs/xen-lab fetch
