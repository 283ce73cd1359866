"""The tables, as other people's libraries read them."""

import json
import shutil
from collections import Counter
from itertools import pairwise

import duckdb
import hvtrace
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import (
    KVM,
    ROOT,
    SAMPLES,
    XEN,
    XENTRACE,
    answer,
    code_blocks,
    damage,
    lines,
    run,
)


def test_pandas_polars_and_duckdb_read_one_table():
    exits = hvtrace.open(KVM).intervals(kind="exit")
    expected = Counter()
    for row in answer("summary", KVM)["exits"]:
        expected[row["reason"]] += row["total"]
    assert len(expected) > 1
    assert (
        pandas.DataFrame.from_arrow(exits).groupby("name")["ticks"].sum().to_dict()
        == expected
    )
    assert (
        dict(polars.DataFrame(exits).group_by("name").agg(polars.sum("ticks")).rows())
        == expected
    )
    assert (
        dict(duckdb.sql("select name, sum(ticks) from exits group by name").fetchall())
        == expected
    )


@pytest.mark.parametrize(
    ("file", "filters"),
    [
        (XENTRACE, {}),
        (XEN, {"vm": 1, "since": "100ms"}),
        (KVM, {"event": "kvm_*"}),
        (SAMPLES / "hvt/version-1.hvt", {}),
    ],
)
def test_events_are_those_of_the_command_line(file, filters):
    def as_line(row):
        line = {key: row[key] for key in ("time", "cpu", "source")}
        if row["name"] == "(lost)":
            return line | {"mark": "lost", "count": row["lost"]}
        return (
            line
            | {key: row[key] for key in ("seq", "name", "id")}
            | {"fields": json.loads(row["fields"])}
        )

    rows = pa.table(hvtrace.open(file).events(**filters)).to_pylist()
    assert rows and list(map(as_line, rows)) == lines(file, **filters)


def test_parquet_has_the_same_tables(tmp_path):
    run("convert", XEN, "--to=parquet", "-o", tmp_path / "out")
    for name in ("events", "intervals", "samples"):
        ours = pa.table(getattr(hvtrace.open(XEN), name)())
        assert (
            ours.to_pylist()
            == pq.read_table(tmp_path / f"out/{name}.parquet").to_pylist()
        )


def test_batches_are_bounded_and_a_stream_can_be_dropped():
    trace = hvtrace.open(XENTRACE)
    sizes = [
        batch.num_rows for batch in pa.RecordBatchReader.from_stream(trace.events())
    ]
    assert sizes == [32768, 32768, 67663 - 65536]
    reader = pa.RecordBatchReader.from_stream(trace.intervals())
    assert reader.read_next_batch().num_rows == 32768
    reader.close()


def test_each_library_hears_of_damage(tmp_path):
    file = damage(XEN, tmp_path / "damaged.hvt")
    events, strict = (hvtrace.open(file, strict=it).events() for it in (False, True))
    for read in (
        pandas.DataFrame.from_arrow,
        polars.DataFrame,
        lambda stream: duckdb.sql("from stream").fetchall(),
    ):
        with pytest.warns(hvtrace.DamageWarning):
            assert len(read(events)) > 0
        with pytest.raises(Exception, match="checksum is wrong"):
            read(strict)


def test_histograms_count_the_intervals_in_buckets_that_hosts_share():
    bounds = set()
    for file in (XEN, KVM, SAMPLES / "arm/interrupt-storm.hvt"):
        trace = hvtrace.open(file)
        buckets = pa.table(trace.histograms()).to_pylist()
        bounds |= {
            (it["low_ns"], it["high_ns"]) for it in buckets if it["low_ns"] is not None
        }
        database = duckdb.connect()
        database.register("intervals", pa.table(trace.intervals()))
        database.register("buckets", pa.Table.from_pylist(buckets))
        counted = database.sql("""
            select kind, name, vm, task_kind, low_ns, count(*), sum(ticks)
            from (select *, ticks::hugeint * 1000000000 // hz as ns from intervals)
            left join (select distinct low_ns, high_ns from buckets) on ns between low_ns and high_ns
            group by all order by all""").fetchall()
        assert (
            counted
            == database.sql("""
            select kind, name, vm, task_kind, low_ns, sum(count), sum(ticks)
            from buckets group by all order by all""").fetchall()
        )
    ordered = sorted(bounds)
    assert all(before[1] < after[0] for before, after in pairwise(ordered))
    assert all(high - low <= low / 32 for low, high in ordered)


def test_histograms_have_no_buckets_without_a_rate():
    rateless = SAMPLES / "eventlib/two-cpus.txt"
    table = pa.table(hvtrace.open(rateless).histograms(kind="exit"))
    assert table.num_rows > 0
    assert table["low_ns"].null_count == table.num_rows
    assert sum(table["count"].to_pylist()) == sum(
        it["count"] for it in answer("summary", rateless)["exits"]
    )


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    shutil.copy(XEN, tmp_path / "host.hvt")
    monkeypatch.chdir(tmp_path)
    blocks = code_blocks("reference/python.md", "python") + code_blocks(
        ROOT / "python/README.md", "python"
    )
    blocks = [block for block in blocks if "spark" not in block]
    assert len(blocks) >= 3
    names = {}
    for block in blocks:
        exec(block, names)  # noqa: S102
