"""A Spark data source for many traces at once.

>>> hvtrace.spark.register(spark)
>>> spark.read.format("hvtrace").option("table", "histograms").load("/traces/*/*.hvt")
"""

from pyspark.sql import SparkSession as _SparkSession

from ._source import Source as _Source

__all__ = ["register"]


def register(spark: _SparkSession) -> None:
    """Adds the format "hvtrace", and allows what its option `pushdown` needs."""
    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(_Source)
