"""Ranks hosts by steal time and by tail latency.

    spark-submit rank_hosts.py /traces

Each folder in /traces is a host, and holds any number of its traces.
"""

import sys

import hvtrace.spark
from pyspark.sql import DataFrame, SparkSession

# Steal is the share of the time that vCPUs wanted a CPU and had none. The percentile is the top of
# its bucket, after the buckets of all of a host's traces have been added up. Lost events
# and damage make time unknown, which may hide steal.
RANKING = """
with vcpus as (
  select split_part(file, '/', -2) as host, * from {histograms} where task_kind = 'vcpu'
), steal as (
  select host, sum(if(name = 'runnable', ticks / hz, 0)) as steal_seconds,
         sum(if(name in ('runnable', 'running'), ticks / hz, 0)) as wanted_seconds,
         sum(if(name = 'unknown', ticks / hz, 0)) as unknown_seconds
  from vcpus where kind = 'state' group by host
), buckets as (
  select host, high_ns, sum(count) as count
  from vcpus where kind = 'wake_latency' and high_ns is not null group by host, high_ns
), ranks as (
  select host, high_ns, sum(count) over (partition by host order by high_ns) as reached,
         sum(count) over (partition by host) as wakes
  from buckets
), tail as (
  select host, wakes, min(high_ns) as wake_p99_ns
  from ranks where reached >= 0.99 * wakes group by host, wakes
)
select host, steal_seconds, try_divide(steal_seconds, wanted_seconds) as steal, unknown_seconds,
       ifnull(wakes, 0) as wakes, wake_p99_ns
from steal left join tail using (host) order by steal desc, wake_p99_ns desc
"""


def rank_hosts(spark: SparkSession, folder: str) -> DataFrame:
    reader = spark.read.format("hvtrace").options(
        table="histograms", kind="state,wake_latency"
    )
    # The query uses it twice.
    return spark.sql(RANKING, histograms=reader.load(folder).cache())


def main(folder: str) -> None:
    spark = SparkSession.builder.appName("rank hosts").getOrCreate()
    hvtrace.spark.register(spark)
    rank_hosts(spark, folder).show()
    diagnostics = (
        spark.read.format("hvtrace").option("table", "diagnostics").load(folder)
    )
    diagnostics.where("severity != 'note'").show(truncate=False)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
