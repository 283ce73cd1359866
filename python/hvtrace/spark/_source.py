"""The data source: its options and columns, and the reading of one piece."""

import contextlib
import json
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark.sql.datasource import DataSource, DataSourceReader, Filter, InputPartition
from pyspark.sql.pandas.types import from_arrow_schema
from pyspark.sql.types import StructType

from .. import _native, _trace
from .._arguments import Filters
from . import _files
from ._files import END, Piece, shown
from ._pushdown import Pushed

_TABLES = ("events", "intervals", "histograms", "samples", "diagnostics")
_OPENING = ("input_format", "hz", "vendor")
_OPTIONS = (
    "table",
    "kind",
    "split_bytes",
    "strict",
    "pushdown",
    *_OPENING,
    *Filters.__annotations__,
)
_SPLIT_BYTES = 32 << 20
_LAST_CPU = 2**32 - 1
_DIAGNOSTICS = pa.schema(
    [(name, pa.string()) for name in ("file", "severity", "kind", "message")]
    + [("count", pa.int64())]
)


class Source(DataSource):
    @classmethod
    def name(cls) -> str:
        return "hvtrace"

    def schema(self) -> StructType:
        return from_arrow_schema(Reader(self.options).columns)

    def reader(self, schema: StructType) -> "Reader":
        if schema.simpleString() != self.schema().simpleString():
            raise ValueError("hvtrace has its own columns; give no schema")
        return (PushingReader if _flag(self.options, "pushdown") else Reader)(
            self.options
        )


@dataclass
class _Share:
    bytes: tuple[int, int]
    ticks: tuple[int, int]


class Reader(DataSourceReader):
    def __init__(self, options: Mapping[str, str]) -> None:
        for name in options:
            if name not in (*_OPTIONS, "path", "paths"):
                raise ValueError(
                    f"no option is called {name!r}; there are: {', '.join(_OPTIONS)}"
                )
        self.table = options.get("table", "events")
        if self.table not in _TABLES:
            raise ValueError(f"table: expected one of {', '.join(_TABLES)}")
        self.kind = options.get("kind")
        if self.kind and self.table not in ("intervals", "histograms"):
            raise ValueError("kind: only intervals and histograms take it")
        self.split_bytes = int(options.get("split_bytes", _SPLIT_BYTES))
        if self.split_bytes < 1:
            raise ValueError("split_bytes: expected 1 or more")
        self.strict = _flag(options, "strict")
        self.opening: dict[str, Any] = {name: options.get(name) for name in _OPENING}
        self.filters = {name: options.get(name) for name in Filters.__annotations__}
        paths = json.loads(options.get("paths", "[]"))
        if "path" in options:
            paths.append(options["path"])
        if not paths:
            raise ValueError("give load() a file, a folder or a glob")
        self.paths: list[str] = paths
        self.columns = _columns(self.table, self.kind)
        self.pushed = Pushed()

    def partitions(self) -> list[Piece]:
        files = _files.find(self.paths)
        if "file" in self.pushed.values:
            files = [it for it in files if shown(it) in self.pushed.values["file"]]
        if self.pushed.is_impossible():
            return []
        # Every other table, and an event's VM, follow from all events before.
        if self.table != "events" or self.filters["vm"]:
            return [Piece(file) for file in files]
        return [
            piece for file in files for piece in _files.split(file, self.split_bytes)
        ]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        # Spark makes up a task where there is no piece.
        if not isinstance(partition, Piece):
            return
        read = self._diagnostics if self.table == "diagnostics" else self._rows
        for batch in read(partition):
            if (batch := self.pushed.apply(batch)).num_rows:
                yield batch

    def _rows(self, piece: Piece) -> Iterator[pa.RecordBatch]:
        try:
            trace = _trace.open(piece.file, strict=self.strict, **self.opening)
        except (OSError, _native.TraceError) as error:
            if self.strict:
                raise
            warnings.warn(str(error), _trace.DamageWarning)
            return
        try:
            table = self._narrowed(trace, piece)
        except ValueError as error:
            message = f"{shown(piece.file)}: {error}"
            # What an option names may have been in the part that is missing.
            if self.strict or all(it["severity"] == "note" for it in trace.diagnostics):
                raise ValueError(message) from None
            warnings.warn(message, _trace.DamageWarning)
            return
        for batch in pa.RecordBatchReader.from_stream(table):
            own = [
                batch[it.name].cast(it.type, safe=False)
                for it in list(self.columns)[1:]
            ]
            files = pa.repeat(shown(piece.file), batch.num_rows)
            yield pa.RecordBatch.from_arrays([files, *own], schema=self.columns)

    def _narrowed(self, trace: _trace.Trace, piece: Piece) -> _trace.Table:
        """A table with all rows that the pushed filters take, and few others."""
        filters, kind, share = dict(self.filters), self.kind, None
        values = self.pushed.values
        if self.table == "events":
            low, high = self.pushed.span("time")
            # The greatest time stands for all that are too great for the column.
            until = END if high == 2**63 - 1 else max(high + 1, 0)
            share = _Share((piece.start, piece.end), (max(low, 0), until))
        cpus = [cpu for cpu in values.get("cpu", ()) if 0 <= cpu <= _LAST_CPU]
        if cpus and not filters["cpu"]:
            filters["cpu"] = ",".join(map(str, cpus))
        guess = dict(filters)
        names = values.get("name", ()) if self.table == "events" else ()
        if names and all(re.fullmatch(r"[A-Za-z_]\w*", name) for name in names):
            guess["event"] = filters["event"] or ",".join(names)
        kinds = values.get("kind", ()) if self.table != "samples" else ()
        # A name that this file lacks is a mistake in an option, but not in a query.
        with contextlib.suppress(ValueError):
            return trace._table(self.table, kind or list(kinds) or None, guess, share)
        return trace._table(self.table, kind, filters, share)

    def _diagnostics(self, piece: Piece) -> Iterator[pa.RecordBatch]:
        found: list[dict[str, Any]]
        try:
            with warnings.catch_warnings(
                action="ignore", category=_trace.DamageWarning
            ):
                found = _trace.open(piece.file, **self.opening).summary()["diagnostics"]
        except (OSError, _native.TraceError) as error:
            kind = "io" if isinstance(error, OSError) else "invalid"
            found = [
                {
                    "severity": "unreadable",
                    "kind": kind,
                    "message": shown(str(error)),
                    "count": 1,
                }
            ]
        rows = [{**row, "file": shown(piece.file)} for row in found]
        yield pa.RecordBatch.from_pylist(rows, schema=self.columns)


class PushingReader(Reader):
    """Only on request: Spark keeps the last reader that it pushed filters to, and
    uses it for other scans of that DataFrame, which then miss rows."""

    def pushFilters(self, filters: list[Filter]) -> Iterable[Filter]:
        return [test for test in filters if not self.pushed.take(test, self.columns)]


def _flag(options: Mapping[str, str], name: str) -> bool:
    value = options.get(name, "false").lower()
    if value not in ("true", "false"):
        raise ValueError(f"{name}: expected true or false")
    return value == "true"


def _columns(table: str, kind: str | None) -> pa.Schema:
    """Spark has no unsigned numbers, and a piece cannot count `seq` from its file's start."""
    if table == "diagnostics":
        return _DIAGNOSTICS
    signed = {
        pa.uint64(): pa.int64(),
        pa.list_(pa.uint64()): pa.list_(pa.field("element", pa.int64())),
    }
    own = pa.schema(_trace.Table(_native.Trace.empty_table(table, kind)))
    columns = [
        (it.name, signed.get(it.type, it.type)) for it in own if it.name != "seq"
    ]
    return pa.schema([("file", pa.string()), *columns])
