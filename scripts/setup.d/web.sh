# shellcheck shell=bash
# Chromium, and the tools that build and test the viewer's page. Needs Node.js 20 or later.
command -v npm >/dev/null || die "the viewer's tests need Node.js 20 or later, with npm"
command -v chromium >/dev/null || debian_packages chromium
debian_packages fonts-dejavu-core fonts-inter
if [[ ! web/node_modules/.package-lock.json -nt web/package-lock.json ]]; then
    echo "setup: installing into web/node_modules" >&2
    npm --prefix web ci --ignore-scripts --no-audit --no-fund --loglevel error >/dev/null
fi
