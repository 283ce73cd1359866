"""Finds the files, and cuts them into pieces."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from pyspark.sql.datasource import InputPartition

END = 2**64 - 1
_HVT_SIGNATURE = b"\x89HVT\r\n\x1a\n"


@dataclass
class Piece(InputPartition):
    """The chunks of a file that start in a range of its bytes."""

    file: str
    start: int = 0
    end: int = END


def shown(name: str) -> str:
    """Text that may hold a file's name, with any byte that is not UTF-8 as `\\xff`."""
    return os.fsencode(name).decode(errors="backslashreplace")


def find(patterns: Iterable[str]) -> list[str]:
    """The files that paths, folders and globs name, each once."""
    files: set[str] = set()
    for given in patterns:
        pattern = given.removeprefix("file://")
        if "://" in pattern:
            raise ValueError(
                f"{given}: only paths can be read; mount it on every machine"
            )
        paths = (
            [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
        )
        found = [file for path in paths for file in _files_in(os.path.abspath(path))]
        if not found:
            raise FileNotFoundError(f"{given}: it names no file")
        files.update(found)
    return sorted(files)


def _files_in(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    # A folder that cannot be listed is passed on, to be reported like a file.
    unlisted: list[OSError] = []
    visited: set[str] = set()
    for folder, folders, names in os.walk(
        path, onerror=unlisted.append, followlinks=True
    ):
        # Links may lead to a folder twice, or in a circle.
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(filter(_is_data, folders))
        yield from (os.path.join(folder, name) for name in filter(_is_data, names))
    yield from (error.filename for error in unlisted)


def _is_data(name: str) -> bool:
    return not name.startswith((".", "_")) and not name.endswith(".partial")


def split(file: str, piece_bytes: int) -> list[Piece]:
    """Only a plain .hvt file has chunks that can be read apart."""
    try:
        size = os.path.getsize(file)
        if size > piece_bytes:
            with open(file, "rb") as opened:
                if opened.read(len(_HVT_SIGNATURE)) == _HVT_SIGNATURE:
                    starts = range(0, size, piece_bytes)
                    ends = [*starts[1:], END]
                    return [Piece(file, *span) for span in zip(starts, ends)]
    except OSError:
        pass  # The task that reads it will say so.
    return [Piece(file)]
