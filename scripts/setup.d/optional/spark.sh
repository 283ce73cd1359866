# shellcheck shell=bash
# PySpark, which is 450 MB, and Java for it.
part python
command -v java >/dev/null || debian_packages openjdk-17-jre-headless
command -v ps >/dev/null || debian_packages procps
python_packages 'pyspark>=4.1'
