"""`summary` and `why` give the command line's JSON, and mistakes give clear exceptions."""

import os
import signal
import threading
import time

import hvtrace
import pyarrow as pa
import pytest
from support import KVM, SAMPLES, XEN, XENTRACE, answer, damage

OTHERS = [
    "kvm/known.v7.dat",
    "qnx/control-loop.kev",
    "eventlib/two-cpus.txt",
    "arm/interrupt-storm.hvt",
]


@pytest.mark.parametrize(
    "file", [XEN, KVM, XENTRACE, *(SAMPLES / it for it in OTHERS)], ids=os.path.basename
)
def test_reports_of_every_source(file):
    trace = hvtrace.open(file)
    info = answer("info", file)
    assert (trace.format, trace.hz) == (info["format"], info["hz"])
    assert trace.summary() == answer("summary", file)
    assert trace.why() == answer("why", file)


def test_filters_and_questions_leave_no_trace_on_the_next_call():
    trace = hvtrace.open(XEN)
    for filters in [
        {"vm": "nobody"},
        {"cpu": 9},
        {"since": "100ms", "until": "-50ms", "cpu": "0-1", "vm": 1},
        {"event": "sched_runstate*", "where": "domain == 1"},
        {},
    ]:
        assert trace.summary(**filters) == answer("summary", XEN, **filters)
    for asked in [
        {"vm": 1, "vcpu": 0, "kind": "wake_latency", "top": 3},
        {"at": "200ms", "threshold": "10us", "pattern_threshold": 1},
    ]:
        assert trace.why(**asked) == answer("why", XEN, **asked)
    assert trace.summary(vm=[1, 2], cpu=range(1)) == trace.summary(vm="1,2", cpu=0)


def test_options_and_several_files():
    options = {"hz": "2.5GHz", "vendor": "amd", "input_format": "xentrace"}
    assert hvtrace.open(XENTRACE, **options).summary() == answer(
        "summary", XENTRACE, **options
    )
    pair = [SAMPLES / f"devices/vmm-slow.{part}.hvt" for part in ("kvm", "devices")]
    assert hvtrace.open(*pair).why() == answer("why", *pair)
    assert hvtrace.open(XEN, KVM, offset="1s").summary() == answer(
        "summary", XEN, KVM, offset="1s"
    )


def test_a_guest_and_its_threads():
    host, guest = (SAMPLES / f"guests/tsc.{side}.hvt" for side in ("host", "guest"))
    why = hvtrace.open(host, guests={"web": guest}).why(thread="app")
    assert why == answer("why", host, guest=f"web={guest}", thread="app")
    assert why["delays"] and why["headline"]


def test_mistakes(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        hvtrace.open(tmp_path / "absent")
    with pytest.raises(hvtrace.TraceError, match="not a trace"):
        hvtrace.open(__file__)
    with pytest.raises(hvtrace.TraceError, match="timeline"):
        hvtrace.open(XEN, XENTRACE)
    for options in [
        {"input_format": "elf"},
        {"hz": 0},
        {"vendor": "via"},
        {"offset": "1s"},
    ]:
        with pytest.raises(ValueError):
            hvtrace.open(XEN, **options)
    trace = hvtrace.open(XEN)
    for error, words, mistake in [
        (TypeError, "no filter is called 'start'", lambda: trace.events(start=1)),
        (TypeError, "since: expected an int or a str", lambda: trace.events(since=1.5)),
        (ValueError, "until: expected an offset", lambda: trace.summary(until="soon")),
        (ValueError, "did you mean", lambda: trace.events(event="sched_wkae")),
        (ValueError, "the list is empty", lambda: trace.samples(vm=[])),
        (ValueError, "there are: cpu, state", lambda: trace.intervals(kind="exits")),
        (ValueError, "none of .*wake_latency", lambda: trace.why(kind="late")),
    ]:
        with pytest.raises(error, match=words):
            mistake()
    with pytest.warns(UserWarning, match="selects nothing"):
        assert pa.table(trace.events(cpu=9)).num_rows == 0


def test_numbers_are_never_negative():
    trace = hvtrace.open(KVM)
    assert trace.why(vcpu="0") == trace.why(vcpu=0)
    for mistake in ({"since": -5}, {"at": -5}, {"vcpu": -1}, {"vcpu": "first"}):
        with pytest.raises(ValueError, match=f"{next(iter(mistake))}: expected"):
            trace.why(**mistake)


def test_damage_is_told_and_the_rest_is_read(tmp_path):
    file = damage(XEN, tmp_path / "damaged.hvt")
    trace, expected = hvtrace.open(file), answer("summary", file)
    with pytest.warns(hvtrace.DamageWarning, match="damaged.hvt"):
        events = pa.table(trace.events())
    assert 0 < events.num_rows - events["seq"].null_count == expected["events"]
    assert [it["kind"] for it in trace.diagnostics if it["severity"] != "note"] == [
        "bad_checksum"
    ]
    with pytest.warns(hvtrace.DamageWarning) as told:
        assert trace.summary() == expected
    assert told[0].filename == __file__

    with pytest.raises(hvtrace.TraceError, match="damaged.hvt"):
        hvtrace.open(file, strict=True).why()
    with pytest.raises(OSError, match="TraceError: .*damaged.hvt"):
        pa.table(hvtrace.open(file, strict=True).intervals())
    file.write_bytes(XEN.read_bytes()[:-2000])
    with pytest.raises(hvtrace.TraceError):
        hvtrace.open(file, strict=True)


def test_other_threads_run_while_a_file_is_opened(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    # The writer needs the interpreter's lock, and the reader waits for the writer.
    writer = threading.Timer(0.1, pipe.write_bytes, [XEN.read_bytes()])
    writer.start()
    assert hvtrace.open(pipe).summary()["events"] == answer("info", XEN)["events"]
    writer.join()


def test_a_signal_from_another_thread_ends_a_report():
    trace = hvtrace.open(*[XENTRACE] * 12, offset="same")
    started = time.process_time()
    trace.why()
    whole = time.process_time() - started
    # A background job starts with it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        trace.why()
    assert time.process_time() - started - whole < whole / 2
