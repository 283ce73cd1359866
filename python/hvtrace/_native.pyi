from collections.abc import Callable, Mapping, Sequence
from typing import Self, final

__all__ = ["VERSION", "Table", "Trace", "TraceError"]

VERSION: str

class TraceError(Exception): ...

@final
class Table:
    def schema(self) -> object: ...
    def stream(self) -> object: ...

@final
class Trace:
    def __new__(
        cls,
        paths: Sequence[str],
        format: str | None,
        hz: str | None,
        vendor: str | None,
        offset: str | None,
        guests: Sequence[tuple[str | None, str]],
    ) -> Self: ...
    @property
    def format(self) -> str: ...
    @property
    def hz(self) -> int | None: ...
    def diagnostics(self) -> str: ...
    def summary(self, filters: Mapping[str, str | None]) -> str: ...
    def why(
        self, filters: Mapping[str, str | None], asked: Mapping[str, object]
    ) -> str: ...
    def table(
        self,
        name: str,
        kind: str | None,
        filters: Mapping[str, str | None],
        share: object | None,
        complain: Callable[[str], None],
    ) -> Table: ...
    @staticmethod
    def empty_table(name: str, kind: str | None) -> Table: ...
