"""The data source on a real Spark, whose two executors are processes of their own."""

import json
import math
import os
import runpy
import shutil
import struct
import sys
from collections import Counter

import hvtrace.spark
import pyarrow as pa
import pytest
from pyspark.sql import SparkSession
from pyspark.sql import functions as f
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
    record_with_losses,
    run,
)

HOSTS = {
    "kvm-noisy": [KVM],
    "kvm-quiet": [
        SAMPLES / "faults/kvm-quiet.hvt",
        SAMPLES / "faults/kvm-quiet-again.hvt",
    ],
    "mixed": [XEN, SAMPLES / "arm/noisy-neighbour.hvt"],
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("spark")
    os.environ.update(
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_HOSTNAME="localhost",
        PYSPARK_PYTHON=sys.executable,
    )
    # Short runs gain nothing from the optimising compiler.
    quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": quick,
        "spark.executor.extraJavaOptions": quick,
        "spark.local.dir": str(scratch),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(scratch),
        "spark.task.maxFailures": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = (
        SparkSession.builder.master("local-cluster[2,1,1024]")
        .config(map=settings)
        .getOrCreate()
    )
    hvtrace.spark.register(session)
    yield session
    session.stop()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    root = tmp_path_factory.mktemp("fleet")
    for host, files in HOSTS.items():
        (root / host).mkdir()
        for file in files:
            shutil.copy(file, root / host)
    (root / "broken").mkdir()
    damage(XEN, root / "broken/damaged.hvt")
    (root / "broken/noise.hvt").write_text("no trace\n")
    (root / "broken/hvtrace-1.partial").write_text("being written\n")
    return root


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    file = tmp_path_factory.mktemp("large") / "large.hvt"
    run("convert", XENTRACE, "-o", file, "--compress=none", "--hz=2.5GHz")
    return file


def load(spark, path, **options):
    return (
        spark.read.format("hvtrace")
        .options(**options)
        .load(path if isinstance(path, list) else str(path))
    )


def events(frame):
    rows = frame.select("time", "cpu", "name", "fields", "lost").toArrow().to_pylist()
    return Counter(
        (
            it["time"],
            it["cpu"],
            it["name"],
            str(json.loads(it["fields"] or "null")),
            it["lost"],
        )
        for it in rows
    )


def expected(file, **filters):
    return Counter(
        (
            it["time"],
            it["cpu"],
            it.get("name", "(lost)"),
            str(it.get("fields")),
            it.get("count"),
        )
        for it in lines(file, **filters)
    )


def test_the_surface_is_one_function():
    assert [name for name in dir(hvtrace.spark) if not name.startswith("_")] == [
        "register"
    ]


def test_pieces_have_each_event_and_loss_once(spark, large, tmp_path):
    record_with_losses(recorded := tmp_path / "recorded.hvt")
    for file in (large, damage(large, tmp_path / "damaged.hvt"), recorded):
        frame = load(spark, file, split_bytes=file.stat().st_size // 5 + 1)
        assert events(frame) == expected(file)
        assert frame.rdd.getNumPartitions() == 5


def test_two_executors_share_the_pieces(spark, large):
    def note_executor(batches):
        for batch in batches:
            yield batch.from_pydict({"executor": [os.getcwd()]})

    frame = load(spark, large, split_bytes=large.stat().st_size // 6)
    assert len(set(frame.mapInArrow(note_executor, "executor string").collect())) == 2


def test_filters_are_pushed_down_and_spare_other_chunks(spark, large, tmp_path):
    # With `strict`, to touch the damaged chunk or the other file would fail the job.
    file = damage(large, tmp_path / "damaged.hvt", share=0.95)
    (tmp_path / "noise").write_text("no trace\n")
    times = sorted(key[0] for key in expected(large))
    since, until = times[1000], times[6000]
    options = {"strict": True, "split_bytes": file.stat().st_size // 2 + 1}
    wanted = expected(large, since=since, until=until, cpu=1)
    assert (
        wanted
        and events(load(spark, file, since=since, until=until, cpu=1, **options))
        == wanted
    )
    condition = f"file = '{file}' and time >= {since} and time < {until} and cpu = 1"
    assert (
        events(load(spark, tmp_path, pushdown=True, **options).where(condition))
        == wanted
    )
    with pytest.raises(Exception, match="TraceError"):
        load(spark, file, strict=True).count()


def test_queries_on_one_frame_do_not_share_their_filters(spark):
    frame, counts = load(spark, KVM), Counter(line["name"] for line in lines(KVM))
    exits, switches = (
        frame.where(f"name = '{it}'") for it in ("kvm_exit", "sched_switch")
    )
    assert exits.union(switches).count() == counts["kvm_exit"] + counts["sched_switch"]
    assert frame.count() == counts.total()


@pytest.mark.parametrize(
    ("table", "condition", "is_empty"),
    [
        ("events", "name in ('kvm_exit', 'sched_wake') and fields like '%0%'", False),
        ("events", "name = 'kvm_exit' and cpu in (-1, 0) and time > -5", False),
        ("events", "time > 5 and time < 3", True),
        (
            "intervals",
            "kind in ('state', 'exit') and cpu = 0 and ticks <= 90000",
            False,
        ),
        ("histograms", "kind in ('nothing', 'preemption') and vm != 1", False),
    ],
)
def test_pushing_down_changes_no_result(spark, table, condition, is_empty):
    pushed, plain = (
        load(spark, [str(XEN), str(KVM)], table=table, pushdown=pushdown)
        .where(condition)
        .collect()
        for pushdown in (True, False)
    )
    assert Counter(pushed) == Counter(plain) and (not plain) == is_empty


def test_options_are_the_command_lines_filters(spark, large):
    frame = load(spark, large, vm=2, until="200ms", split_bytes=100_000)
    assert events(frame) == expected(large, vm=2, until="200ms")
    with pytest.raises(Exception, match="no option is called 'from'"):
        load(spark, large, **{"from": "1s"})


def test_intervals_and_samples_give_the_command_lines_totals(spark, tmp_path):
    exits = load(spark, KVM, table="intervals").where("kind = 'exit'")
    totals = exits.groupBy("name").agg(f.count("*"), f.sum("ticks")).collect()
    assert sorted(map(tuple, totals)) == sorted(
        (it["reason"], it["count"], it["total"])
        for it in answer("summary", KVM)["exits"]
    )
    (file := tmp_path / "profile.txt").write_text(
        "[1] Event vm_profile: pcpuid=0 seqid=1 vmid=1 pc=ffff800000001010 num_bt=1 bt1=ffff800000002020\n"
    )
    (sample,) = (
        load(spark, file, table="samples")
        .selectExpr("hex(pc)", "hex(callers[0])")
        .collect()
    )
    assert tuple(sample) == ("FFFF800000001010", "FFFF800000002020")


def test_damaged_files_are_reported(spark, fleet):
    found = (
        load(spark, fleet, table="diagnostics").where("severity != 'note'").collect()
    )
    assert sorted(
        (os.path.basename(it.file), it.severity, it.kind) for it in found
    ) == [
        ("damaged.hvt", "damage", "bad_checksum"),
        ("noise.hvt", "unreadable", "invalid"),
    ]


@pytest.mark.filterwarnings("ignore::hvtrace.DamageWarning")
def test_the_example_ranks_hosts(spark, fleet):
    rank_hosts = runpy.run_path(ROOT / "python/examples/rank_hosts.py")["rank_hosts"]
    ranking = rank_hosts(spark, str(fleet)).collect()
    hosts = HOSTS | {"broken": [fleet / "broken/damaged.hvt"]}
    order = [row.host for row in ranking]
    assert sorted(order) == sorted(hosts) and order.index("kvm-noisy") < order.index(
        "kvm-quiet"
    )
    for row in ranking:
        steal, wakes, latencies = 0, 0, []
        for file in hosts[row.host]:
            summary = answer("summary", file)
            vcpus = [it for it in summary["vcpus"] if it["kind"] == "vcpu"]
            steal += sum(it["runnable"] for it in vcpus) / summary["hz"]
            wakes += sum(it["wake_latency"]["count"] for it in vcpus)
            each = pa.table(
                hvtrace.open(file).intervals(kind="wake_latency")
            ).to_pylist()
            latencies += [
                it["ticks"] * 10**9 // it["hz"]
                for it in each
                if it["task_kind"] == "vcpu"
            ]
        assert (row.steal_seconds, row.wakes) == (
            pytest.approx(steal, rel=1e-12),
            wakes,
        )
        if row.host == "broken":
            assert row.unknown_seconds > 0.5
        else:
            exact = sorted(latencies)[math.ceil(0.99 * wakes) - 1]
            assert exact <= row.wake_p99_ns <= exact * 33 / 32


def xentrace_of_run_states():
    """A vCPU waits for 1,000 ticks and runs for 3,000. Nothing gives their rate."""
    running, runnable, blocked = 0, 1, 2
    changes = [
        (1000, blocked, runnable),
        (2000, runnable, running),
        (5000, running, blocked),
    ]
    runstate_change, cpu_change = 0x21001, 0x1F003
    with_time_and_one_word, with_two_words = 0x9000_0000, 0x2000_0000
    domain_1_vcpu_0 = 1 << 16
    records = b""
    for time, old, new in changes:
        header = with_time_and_one_word | runstate_change | old << 8 | new << 4
        records += struct.pack("<IQI", header, time, domain_1_vcpu_0)
    window_of_cpu_0 = struct.pack("<III", with_two_words | cpu_change, 0, len(records))
    return window_of_cpu_0 + records


def test_a_host_without_a_clock_rate_has_a_share_of_steal(spark, tmp_path):
    rank_hosts = runpy.run_path(ROOT / "python/examples/rank_hosts.py")["rank_hosts"]
    (tmp_path / "xen").mkdir()
    (tmp_path / "xen/states.xentrace").write_bytes(xentrace_of_run_states())
    stolen, ran = 1000, 3000
    (row,) = rank_hosts(spark, str(tmp_path)).collect()
    assert row.steal == pytest.approx(stolen / (stolen + ran))
    assert (row.steal_seconds, row.wakes, row.files_without_rate) == (None, None, 1)
    (row,) = rank_hosts(spark, str(tmp_path), "2GHz").collect()
    assert row.steal_seconds == pytest.approx(stolen / 2e9)


def test_links_odd_names_and_cut_texts(spark, tmp_path):
    for folder in ("fleet", "elsewhere"):
        (tmp_path / folder).mkdir()
    shutil.copy(KVM, tmp_path / "elsewhere" / os.fsdecode(b"n\xff.hvt"))
    (tmp_path / "fleet/host").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "fleet/loop").symlink_to(tmp_path / "fleet")
    (tmp_path / "fleet/cut.txt").write_text(
        "# tracer: nop\n"
        "  a-1 [000] ..... 1.000001: sched_waking: comm=b pid=2 prio=120 target_cpu=000\n"
        "  a-1 [000] ..... 1.0000"
    )
    frame = load(spark, tmp_path / "fleet", event="kvm_exit")
    exits = answer("info", KVM, "--event=kvm_exit")["events"]
    assert [tuple(row) for row in frame.groupBy("file").count().collect()] == [
        (f"{tmp_path}/fleet/host/n\\xff.hvt", exits)
    ]


def test_the_manuals_example_runs(spark, fleet):
    (block,) = [
        block
        for block in code_blocks("reference/python.md", "python")
        if "spark" in block
    ]
    exec(block.replace("/traces", str(fleet)), {"spark": spark})  # noqa: S102
