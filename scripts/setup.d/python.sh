# shellcheck shell=bash
# What the Python package is built and tested with: maturin, pytest, PyArrow, pandas, Polars and DuckDB.
python_packages maturin pytest pyarrow 'pandas>=3' polars duckdb
