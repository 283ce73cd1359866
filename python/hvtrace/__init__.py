"""Hypervisor traces as Arrow tables, and why a VM was late.

>>> trace = hvtrace.open("host.hvt")
>>> exits = polars.DataFrame(trace.intervals(kind="exit", vm="web"))
>>> worst = trace.why(vm="web")["delays"][0]
"""

from ._arguments import Filters
from ._native import VERSION as _VERSION
from ._native import TraceError
from ._trace import DamageWarning, Diagnostic, Table, Trace, open

__all__ = [
    "DamageWarning",
    "Diagnostic",
    "Filters",
    "Table",
    "Trace",
    "TraceError",
    "open",
]
__version__: str = _VERSION
