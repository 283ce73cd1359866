"""Turns Python's values into the text that the command line takes."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from typing import SupportsIndex, TypedDict


class Filters(TypedDict, total=False):
    """The command line's filters, which every reading method takes as keywords."""

    since: int | str | None
    """`--from`: a tick as the tables give it, or text such as "1.5s" or "-20ms"."""
    until: int | str | None
    """The first moment that is left out."""
    cpu: int | str | Iterable[int] | None
    """Such as 0, [0, 2] or "8-15"."""
    vm: int | str | Iterable[int | str] | None
    """Ids, names or globs of VMs or processes."""
    thread: int | str | Iterable[int | str] | None
    """Ids, names or globs of threads."""
    event: int | str | Iterable[int | str] | None
    """Names, globs or ids of events. A leading "!" leaves out."""
    where: str | None
    """A condition on fields, such as "port >= 0x3f8 and port < 0x400"."""


def text(name: str, value: object) -> str | None:
    """One value. A float is refused: it would not say its unit."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, SupportsIndex) and not isinstance(value, bool):
        # As text it would count from the end.
        if (number := operator.index(value)) < 0:
            raise ValueError(f"{name}: expected 0 or more, not {number}")
        return str(number)
    raise TypeError(f"{name}: expected an int or a str, not {type(value).__name__}")


def listed(name: str, value: object) -> str | None:
    """One value or several, with commas."""
    if isinstance(value, (str, bytes)) or not isinstance(value, Iterable):
        return text(name, value)
    items = [text(name, item) or "" for item in value]
    if not items:
        raise ValueError(f"{name}: the list is empty; None selects everything")
    return ",".join(items)


def filters(given: Mapping[str, object]) -> dict[str, str | None]:
    """Every filter, with None for those not given."""
    known = Filters.__annotations__
    for name in given:
        if name not in known:
            raise TypeError(
                f"no filter is called {name!r}; there are: {', '.join(known)}"
            )
    return {
        name: (listed if name in ("cpu", "vm", "thread", "event") else text)(
            name, given.get(name)
        )
        for name in known
    }
