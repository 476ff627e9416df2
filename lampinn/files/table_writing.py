"""Tables as CSV, in which text stays text and numbers keep every digit."""

import csv
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

import numpy as np
import orjson
from numpy.typing import NDArray

from lampinn.files.atomic import StrPath, atomic_path
from lampinn.files.numerals import is_number

FORMULA_STARTS = ("=", "+", "-", "@")

Column = NDArray[np.float64] | Sequence[str]


def write_columns(path: StrPath, names: Sequence[str], chunks: Iterable[Sequence[Column]]) -> None:
    """A long table, from the columns of some rows at a time."""
    with _new_file(path) as file:
        writer = csv.writer(file)
        writer.writerow(_texts(names))
        for columns in chunks:
            if all(isinstance(column, np.ndarray) for column in columns):
                file.write(_lines(np.column_stack(columns)))
            else:
                writer.writerows(zip(*map(_texts, columns), strict=True))


@contextmanager
def write_table(
    path: StrPath, columns: Sequence[str]
) -> Iterator[Callable[[Mapping[str, Any] | Iterable[Any]], None]]:
    """Gives a function that writes one row. The file appears when the block ends well."""
    with _new_file(path) as file:
        yield row_writer(file, columns)


def row_writer(
    file: TextIO, columns: Sequence[str]
) -> Callable[[Mapping[str, Any] | Iterable[Any]], None]:
    """Writes the header now, and gives a function that writes one row."""
    writer = csv.writer(file)

    def write(row: Mapping[str, Any] | Iterable[Any]) -> None:
        cells = [row.get(name) for name in columns] if isinstance(row, Mapping) else row
        writer.writerow([_inert(cell) if isinstance(cell, str) else cell for cell in cells])

    write(columns)
    return write


@contextmanager
def _new_file(path: StrPath) -> Iterator[TextIO]:
    with atomic_path(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        yield file


def _texts(column: Column) -> Iterable[str]:
    return (
        _lines(column[:, None]).split() if isinstance(column, np.ndarray) else map(_inert, column)
    )


def _lines(rows: NDArray[np.float64]) -> str:
    """orjson finds the same shortest digits as repr, fifteen times as fast."""
    listed = orjson.dumps(np.ascontiguousarray(rows), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    text = f"{listed[2:-1]},[".replace("],[", "\r\n") if len(rows) else ""
    others = rows[~np.isfinite(rows)].tolist()  # which JSON lacks
    return text.replace("null", "{}").format(*others) if others else text


def _inert(text: str) -> str:
    """An apostrophe stops a spreadsheet from running text as a formula."""
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) and not is_number(text) else text
