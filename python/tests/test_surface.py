"""What programs may rely on. Add to it freely; a change or a removal breaks them."""

import inspect
import re

import hvtrace
import pyarrow as pa
from support import XEN, run

SURFACE = """
DamageWarning(UserWarning)
Diagnostic: severity file kind message count
Filters: since until cpu vm thread event where
Table.__arrow_c_schema__(self)
Table.__arrow_c_stream__(self, requested_schema=None)
Trace.diagnostics
Trace.events(self, **filters)
Trace.format
Trace.histograms(self, *, kind=None, **filters)
Trace.hz
Trace.intervals(self, *, kind=None, **filters)
Trace.samples(self, **filters)
Trace.summary(self, **filters)
Trace.why(self, *, vcpu=None, at=None, kind=None, threshold=None, pattern_threshold=5.0, top=20, **filters)
TraceError(Exception)
open(path, *others, input_format=None, hz=None, vendor=None, offset=None, guests=(), strict=False)
"""

COLUMNS = {
    "events": "time cpu source:string seq name:string id fields:string lost hz",
    "intervals": "time duration ticks cpu kind:string name:string detail:string vm vm_name:string "
    "vcpu tid task:string task_kind:string pc:uint64 finished:bool hz",
    "histograms": "kind:string name:string vm vm_name:string task_kind:string low_ns high_ns "
    "count ticks hz",
    "samples": "time cpu kind:string count vm vm_name:string process sidekick:bool pc:uint64 "
    "callers:list<item: uint64> hz",
}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(
        inspect.Signature([it.replace(annotation=it.empty) for it in parameters])
    )


def describe(name, thing):
    if isinstance(thing, property):
        yield name
    elif inspect.isfunction(thing):
        yield name + signature(thing)
    elif issubclass(thing, BaseException):
        yield f"{name}({thing.__base__.__name__})"
    elif issubclass(thing, dict):
        yield f"{name}: {' '.join(thing.__annotations__)}"
    else:
        for member, value in sorted(vars(thing).items()):
            if re.match("[a-z]|__arrow", member):
                yield from describe(f"{name}.{member}", value)


def test_names_and_signatures():
    names = [
        name for name in dir(hvtrace) if not name.startswith("_") and name != "spark"
    ]
    assert names == hvtrace.__all__
    found = [line for name in names for line in describe(name, getattr(hvtrace, name))]
    assert found == SURFACE.strip().splitlines()
    assert hvtrace.__version__ in run("--version").split()


def test_columns():
    trace = hvtrace.open(XEN)
    for table, expected in COLUMNS.items():
        schema = pa.schema(getattr(trace, table)())
        assert (
            " ".join(f"{it.name}:{it.type}".removesuffix(":int64") for it in schema)
            == expected
        )
