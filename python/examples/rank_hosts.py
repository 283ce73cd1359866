"""Ranks hosts by steal time and by tail latency.

    spark-submit rank_hosts.py /traces [HZ]

Each folder in /traces is a host, and holds any number of its traces. HZ, such as 2.4GHz,
is the clock rate of those that state none, as xentrace's do. Without it they have a share
of steal, but no seconds or latencies, and are counted in `files_without_rate`.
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
  select host, sum(if(name = 'runnable', ticks, 0) / hz) as steal_seconds,
         try_divide(sum(if(name = 'runnable', ticks, 0) / ifnull(hz, 1e9)),
                    sum(if(name in ('runnable', 'running'), ticks, 0) / ifnull(hz, 1e9))) as steal,
         sum(if(name = 'unknown', ticks, 0) / hz) as unknown_seconds,
         count(distinct if(hz is null, file, null)) as files_without_rate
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
select host, steal_seconds, steal, unknown_seconds,
       if(steal_seconds is null, null, ifnull(wakes, 0)) as wakes, wake_p99_ns, files_without_rate
from steal left join tail using (host) order by steal desc, wake_p99_ns desc
"""


def rank_hosts(spark: SparkSession, folder: str, hz: str | None = None) -> DataFrame:
    reader = spark.read.format("hvtrace").options(
        table="histograms", kind="state,wake_latency"
    )
    if hz:
        reader = reader.option("hz", hz)
    # The query uses it twice.
    return spark.sql(RANKING, histograms=reader.load(folder).cache())


def main(folder: str, hz: str | None = None) -> None:
    spark = SparkSession.builder.appName("rank hosts").getOrCreate()
    hvtrace.spark.register(spark)
    rank_hosts(spark, folder, hz).show()
    diagnostics = (
        spark.read.format("hvtrace").option("table", "diagnostics").load(folder)
    )
    diagnostics.where("severity != 'note'").show(truncate=False)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
