"""Spark's filters: as tests of rows, and as limits on what has to be read."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import datasource as ds

_LEAST, _GREATEST = -(2**63), 2**63 - 1

# The integers that each comparison with a value lets through, both ends included.
_SPANS: dict[type, Callable[[int], tuple[int, int]]] = {
    ds.GreaterThan: lambda value: (value + 1, _GREATEST),
    ds.GreaterThanOrEqual: lambda value: (value, _GREATEST),
    ds.LessThan: lambda value: (_LEAST, value - 1),
    ds.LessThanOrEqual: lambda value: (_LEAST, value),
}


@dataclass
class Pushed:
    """By column: the values that it may have, and the span that it must lie in."""

    values: dict[str, set[Any]] = field(default_factory=dict)
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)

    def take(self, test: Any, schema: pa.Schema) -> bool:
        """Adds one of Spark's filters, if it is of a kind that is understood."""
        path = list(getattr(test, "attribute", ()))
        if len(path) != 1 or path[0] not in schema.names:
            return False
        column = path[0]
        kind = {pa.int64(): int, pa.string(): str}.get(schema.field(column).type)
        if isinstance(test, ds.EqualTo | ds.In):
            values = test.value if isinstance(test, ds.In) else [test.value]
            if any(type(value) is not kind for value in values):
                return False
            self.values[column] = self.values.get(column, set(values)) & set(values)
            return True
        if type(test) in _SPANS and kind is int and type(test.value) is int:
            low, high = _SPANS[type(test)](test.value)
            before = self.spans.get(column, (_LEAST, _GREATEST))
            low, high = max(low, before[0]), min(high, before[1])
            if low > high:
                self.values[column] = set()
            else:
                self.spans[column] = (low, high)
            return True
        return False

    def is_impossible(self) -> bool:
        return not all(self.values.values())

    def span(self, column: str) -> tuple[int, int]:
        """A span that holds every value let through, both ends included."""
        low, high = self.spans.get(column, (_LEAST, _GREATEST))
        if values := self.values.get(column):
            return max(low, min(values)), min(high, max(values))
        return low, high

    def apply(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for column, values in self.values.items():
            wanted = pa.array(list(values), batch.schema.field(column).type)
            batch = batch.filter(pc.is_in(batch[column], value_set=wanted))
        for column, (low, high) in self.spans.items():
            batch = batch.filter(pc.greater_equal(batch[column], low))
            batch = batch.filter(pc.less_equal(batch[column], high))
        return batch
