# shellcheck shell=bash
# A second browser for the viewer's page.
part web
command -v firefox-esr >/dev/null || debian_packages firefox-esr
