# shellcheck shell=bash
# Linters for shell and Python.
command -v shellcheck >/dev/null || debian_packages shellcheck
python_packages ruff mypy
