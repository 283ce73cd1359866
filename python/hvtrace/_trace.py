"""A trace, and what can be asked of it."""

from __future__ import annotations

import json
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union, final

from . import _arguments, _native
from ._arguments import Filters, listed, text

if sys.version_info >= (3, 11):
    from typing import Unpack
elif TYPE_CHECKING:
    from typing_extensions import Unpack

# Each explanation is kept in memory.
_MOST_DELAYS = 1000

_Path = Union[str, os.PathLike[str]]


class DamageWarning(UserWarning):
    """Part of a file could not be read. The result comes from the rest."""


class Diagnostic(TypedDict):
    """One kind of trouble in one file."""

    severity: Literal["truncated", "damage", "note"]
    file: str
    kind: str
    message: str
    count: int


@final
class Table:
    """Rows for any library that takes Arrow's PyCapsule interface.

    Nothing is read until the library asks, and each use reads the trace again.
    """

    def __init__(self, _table: _native.Table, /) -> None:
        self._table = _table

    def __arrow_c_schema__(self) -> object:
        return self._table.schema()

    def __arrow_c_stream__(self, requested_schema: object | None = None) -> object:
        return self._table.stream()


@final
class Trace:
    """What `hvtrace.open` returns. Threads may share it."""

    def __init__(self, _trace: _native.Trace, _strict: bool, /) -> None:
        self._trace = _trace
        self._strict = _strict

    def __repr__(self) -> str:
        return f"<hvtrace.Trace format={self.format!r} hz={self.hz}>"

    @property
    def format(self) -> str:
        """The file's format, as `input_format` names it."""
        return self._trace.format

    @property
    def hz(self) -> int | None:
        """Ticks in a second, if that is known."""
        return self._trace.hz

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """What is wrong with the files, as far as they have been read."""
        found: list[Diagnostic] = json.loads(self._trace.diagnostics())
        return found

    def events(self, **filters: Unpack[Filters]) -> Table:
        """Each event and each loss, in time order unless a CPU's clock steps back."""
        return self._table("events", None, filters)

    def intervals(
        self, *, kind: str | Iterable[str] | None = None, **filters: Unpack[Filters]
    ) -> Table:
        """Each stretch of CPU time, run state, wait, exit, call and interrupt."""
        return self._table("intervals", kind, filters)

    def histograms(
        self, *, kind: str | Iterable[str] | None = None, **filters: Unpack[Filters]
    ) -> Table:
        """The intervals counted by length, in buckets that add up across traces."""
        return self._table("histograms", kind, filters)

    def samples(self, **filters: Unpack[Filters]) -> Table:
        """Each stack sample, and the sampling periods without one."""
        return self._table("samples", None, filters)

    def summary(self, **filters: Unpack[Filters]) -> dict[str, Any]:
        """Where the time went: what `hvtrace summary --json` prints."""
        return self._report(self._trace.summary(_arguments.filters(filters)))

    def why(
        self,
        *,
        vcpu: int | str | None = None,
        at: int | str | None = None,
        kind: str | Iterable[str] | None = None,
        threshold: int | str | None = None,
        pattern_threshold: float = 5.0,
        top: int = 20,
        **filters: Unpack[Filters],
    ) -> dict[str, Any]:
        """The worst delays and their causes: what `hvtrace why --json` prints."""
        if not 0 <= pattern_threshold <= 100:
            raise ValueError("pattern_threshold: expected 0 to 100")
        if top < 0:
            raise ValueError("top: expected 0 or more")
        asked = {
            "vcpu": None if vcpu is None else _number("vcpu", vcpu),
            "at": text("at", at),
            "kind": listed("kind", kind),
            "threshold": text("threshold", threshold),
            "pattern_threshold": pattern_threshold,
            "top": min(top, _MOST_DELAYS),
        }
        return self._report(self._trace.why(_arguments.filters(filters), asked))

    def _table(
        self,
        name: str,
        kind: object,
        filters: Mapping[str, object],
        share: object | None = None,
    ) -> Table:
        def complain(document: str) -> None:
            found: list[Diagnostic] = json.loads(document)
            self._tell_damage(found, stacklevel=3)
            # A table has nowhere else to say that a filter selects nothing.
            for note in found:
                if note["severity"] == "note":
                    warnings.warn(note["message"], stacklevel=2)

        chosen = _arguments.filters(filters)
        return Table(
            self._trace.table(name, listed("kind", kind), chosen, share, complain)
        )

    def _report(self, document: str) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(document)
        self._tell_damage(report["diagnostics"], stacklevel=4)
        return report

    def _tell_damage(self, found: list[Diagnostic], stacklevel: int) -> None:
        damage = "; ".join(
            f"{it['file']}: {it['message']}" for it in found if it["severity"] != "note"
        )
        if damage and self._strict:
            raise _native.TraceError(damage)
        if damage:
            warnings.warn(damage, DamageWarning, stacklevel=stacklevel)


def _number(name: str, value: int | str) -> int:
    digits = text(name, value) or ""
    if not digits.isdecimal() or int(digits) >= 2**32:
        raise ValueError(f"{name}: expected a number below 2**32, not {value!r}")
    return int(digits)


def _guest_files(
    guests: Mapping[str | int, _Path] | Iterable[_Path],
) -> list[tuple[str | None, str]]:
    if isinstance(guests, Mapping):
        return [(str(vm), os.fspath(path)) for vm, path in guests.items()]
    if isinstance(guests, (str, os.PathLike)):
        return [(None, os.fspath(guests))]
    return [(None, os.fspath(path)) for path in guests]


def open(
    path: _Path,
    *others: _Path,
    input_format: str | None = None,
    hz: int | str | None = None,
    vendor: Literal["intel", "amd", "arm"] | None = None,
    offset: str | Iterable[str] | None = None,
    guests: Mapping[str | int, _Path] | Iterable[_Path] = (),
    strict: bool = False,
) -> Trace:
    """Opens a trace of any format, plain or compressed. Several files are merged.

    The keywords are the command line's flags. With `strict`, damage raises
    `TraceError` instead of giving a `DamageWarning`. `guests` are traces from
    inside the VMs: paths, or a mapping from each VM's name or id to its path.
    """
    if vendor not in (None, "intel", "amd", "arm"):
        raise ValueError("vendor: expected 'intel', 'amd' or 'arm'")
    paths = [os.fspath(each) for each in (path, *others)]
    opened = _native.Trace(
        paths,
        input_format,
        text("hz", hz),
        vendor,
        listed("offset", offset),
        _guest_files(guests),
    )
    trace = Trace(opened, strict)
    if strict:
        trace._tell_damage(trace.diagnostics, stacklevel=3)
    return trace
