# shellcheck shell=bash
# Other people's readers for exports: babeltrace2, DuckDB, and Perfetto's trace processor.
python_packages duckdb
debian_packages babeltrace2
command -v node >/dev/null || debian_packages nodejs
python3 -m pip --version >/dev/null 2>&1 || debian_packages python3-pip
labs/perfetto-query --ui-dir >/dev/null
