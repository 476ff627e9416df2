"""Tables of designs, points and measurements, read as spreadsheets save them and streamed."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from lampinn.errors import InputError
from lampinn.files import headers
from lampinn.files.atomic import StrPath
from lampinn.files.numerals import (
    decimal_marks,
    is_in_doubt,
    is_number,
    parse_number,
    plain_numbers,
)

# The first wins a tie, which leaves the decimal commas of a single column whole.
SEPARATORS = (";", "\t", ",", "|", " ")
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
MAX_TITLE_ROWS = 100
CHUNK_CHARACTERS = 2**21
BLOCK_BYTES = 2**16
TOTALS = {"total", "totals", "grand total", "subtotal", "sum"}


class Row(NamedTuple):
    line: int
    cells: list[str]  # one a column
    end: int  # its last line, as a cell in quotes may have several


class Columns(NamedTuple):
    values: dict[str, NDArray[np.float64]]  # NaN for an empty cell
    lines: NDArray[np.int64]


class Chunk(NamedTuple):
    """Some rows, column by column."""

    values: dict[str, NDArray[np.float64]]
    lines: Sequence[int]
    columns: Sequence[NDArray[np.float64] | Sequence[str]]  # `values`, and the others' texts


class Table:
    """A table whose header is the first row with the `required` names, in any letter case.

    Those and the `wanted` names are spelt in `columns` as they were asked for; other columns keep
    their titles. Each iteration reads the file anew.
    """

    def __init__(self, path: StrPath, required: Sequence[str], wanted: Sequence[str] = ()) -> None:
        self.path = Path(path)
        self._required = set(required)
        self._encoding = self._find_encoding()
        names = list(dict.fromkeys([*required, *wanted]))
        self._separator, self._header = self._find_header(names)
        self.columns = headers.respelt(self._header.cells, names)
        while self.columns and not self.columns[-1]:
            self.columns.pop()
        self._positions = {name: self.columns.index(name) for name in names if name in self.columns}
        if fault := next(headers.faults(self.columns, required, names), None):
            raise self._error(self._header.line, fault)
        if not any(self):
            raise InputError(f"{self.path} has no rows under its header")

    def __iter__(self) -> Iterator[Row]:
        return self._checked(self._all_rows(self._separator))

    def chunks(self) -> Iterator[Chunk]:
        """Rows are checked one by one only where a chunk is not plain."""
        with self._opened() as file:
            done = len(list(islice(file, self._header.end)))
            while lines := file.readlines(CHUNK_CHARACTERS):
                if chunk := self._plain(lines, done):
                    done += len(lines)
                    yield chunk
                    continue
                # A cell in quotes may run on beyond these lines.
                onwards = self._rows(chain(lines, file), self._separator, done)
                rows = list(islice(onwards, len(lines)))
                done = rows[-1].end if rows else done
                if rows := list(self._checked(rows)):
                    yield self._parsed(rows)

    def _parsed(self, rows: list[Row]) -> Chunk:
        values = {name: self._column(rows, name) for name in self._positions}
        texts = zip(*(row.cells for row in rows), strict=True)
        columns = [values.get(*pair) for pair in zip(self.columns, texts, strict=True)]
        return Chunk(values, [row.line for row in rows], columns)

    def _plain(self, lines: list[str], done: int) -> Chunk | None:
        """By NumPy's reader, if each line is a whole row with numbers that mean only one thing."""
        text, separator = "".join(lines), self._separator.strip(" ") or None
        if not self._positions or '"' in text or "#" in text or text.isspace():
            return None
        kinds = [("", float if name in self._positions else object) for name in self.columns]
        try:
            rows = np.loadtxt(lines, kinds, comments=None, delimiter=separator, ndmin=1)
        except ValueError:
            return None
        columns = [
            [cell.lstrip(" ") for cell in rows[key]] if rows[key].dtype == object else rows[key]
            for key in rows.dtype.names or ()
        ]
        values = {name: np.array(columns[position]) for name, position in self._positions.items()}
        if (
            len(rows) < len(lines)
            or not all(np.isfinite(column).all() for column in values.values())
            or (0 not in self._positions.values() and any(map(_is_total, columns[0])))
            or is_in_doubt(text, ".", self._decimal_mark)
        ):
            return None
        return Chunk(values, range(done + 1, done + 1 + len(lines)), columns)

    def _checked(self, rows: Iterable[Row]) -> Iterator[Row]:
        width, header, spaced = len(self.columns), self._header, self._separator == " "
        for row in rows:
            if row.line <= header.line or row.cells == header.cells:
                continue
            if row.cells[0].startswith("#") and self._is_comment(row.cells):
                continue
            if _is_total(row.cells[0]):
                raise self._error(row.line, "this looks like a row of totals; remove or rename it")
            if len(row.cells) != width:
                if any(cell.strip() for cell in row.cells[max(width, len(header.cells)) :]):
                    raise self._error(
                        row.line,
                        f"{len(row.cells)} cells stand under {width} columns; a cell that holds "
                        f"{self._separator!r}, such as a number with a decimal comma, needs quotes",
                    )
                if len(row.cells) < width and spaced:
                    raise self._error(row.line, "a cell is missing; write NaN for an empty one")
                row = row._replace(cells=(row.cells + [""] * width)[:width])
            yield row

    def _number(self, row: Row, name: str) -> float:
        """NaN for an empty cell, unless the column is required."""
        text = row.cells[self._positions[name]]
        try:
            value = parse_number(text, self._decimal_mark)
        except ValueError as error:
            raise self._cell_error(row, f"{text!r} in column {name} {error}") from None
        if math.isnan(value) and name in self._required:
            raise self._cell_error(row, f"column {name} needs a number, and has {text!r}")
        return value

    def _column(self, rows: list[Row], name: str) -> NDArray[np.float64]:
        position = self._positions[name]
        values = plain_numbers([row.cells[position] for row in rows], self._decimal_mark)
        return np.array([self._number(row, name) for row in rows]) if values is None else values

    def _is_comment(self, cells: list[str]) -> bool:
        """And not a design named #1, or a spreadsheet's #N/A or #DIV/0!."""
        if re.fullmatch(r"#[A-Z/0]+[!?]?", cells[0]):
            return False
        extra = len(cells) - len(self.columns)
        if extra < 0 or (extra and self._separator == " "):
            return True
        positions = self._positions.values()
        return 0 in positions or not any(is_number(cells[i]) for i in positions)

    def _decimal_mark(self, text: str) -> str | None:
        """What the other numbers show, or else what the separator makes certain."""
        if len(self._marks) == 1:
            return next(iter(self._marks))
        usual = "," if self._separator == ";" and len(self._header.cells) > 1 else "."
        return usual if usual in text and not self._marks else None

    @cached_property
    def _marks(self) -> set[str]:
        # A search of the text spares most tables a second reading of every cell.
        other = '"' if self._separator == "," else ","
        with self.path.open(encoding=self._encoding, errors="replace") as file:
            blocks = iter(lambda: file.read(BLOCK_BYTES) + file.readline(), "")
            telling = (other in block or re.search(r"\.\d{3}\.", block) for block in blocks)
            if self._separator != ";" and not any(telling):
                return {"."}
        return decimal_marks(row.cells[i] for row in self for i in self._positions.values())

    def _find_encoding(self) -> str:
        import chardet

        try:
            with self.path.open("rb") as file:
                head = file.read(BLOCK_BYTES)
                blocks = chain([head], iter(partial(file.read, BLOCK_BYTES), b""))
                telling = next((block for block in blocks if not block.isascii()), head)
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        found = chardet.detect(telling, include_encodings=ENCODINGS, no_match_encoding="utf-8")
        if found["encoding"] is None:
            raise InputError(f"{self.path} is not a text table; save the sheet as CSV")
        return found["encoding"]

    def _find_header(self, names: list[str]) -> tuple[str, Row]:
        candidates = [
            (separator, row)
            for separator in SEPARATORS
            for row in islice(self._all_rows(separator, strict=False), MAX_TITLE_ROWS)
        ]
        if not candidates:
            raise InputError(f"{self.path} is empty")
        return max(candidates, key=lambda c: (headers.merit(c[1].cells, c[0], names), -c[1].line))

    @contextmanager
    def _opened(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self._encoding, newline="") as file:
                yield file
        except UnicodeError:
            raise InputError(f"{self.path} is not UTF-8 text; save it as CSV UTF-8") from None

    def _all_rows(self, separator: str, strict: bool = True) -> Iterator[Row]:
        with self._opened() as file:
            yield from self._rows(file, separator, strict=strict)

    def _rows(
        self, lines: Iterable[str], separator: str, before: int = 0, strict: bool = True
    ) -> Iterator[Row]:
        """The rows that are not empty, among lines that have so many `before` them."""
        lines = map(_without_margins, lines) if separator == " " else lines
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        done = before
        try:
            for cells in reader:
                first, done = done + 1, before + reader.line_num
                if "".join(cells).strip():
                    yield Row(first, cells, done)
        except csv.Error as error:
            if strict:  # and not a separator that is only being tried
                raise self._error(done + 1, f"a quote is misplaced or unclosed ({error})") from None

    def _cell_error(self, row: Row, cause: str) -> InputError:
        if row == next(iter(self)) and not any(
            is_number(row.cells[i]) for i in self._positions.values()
        ):
            cause += "; if this is a row of units, remove it"
        return self._error(row.line, cause)

    def _error(self, line: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {cause}")


def _is_total(label: str) -> bool:
    return label.strip(" :").casefold() in TOTALS


def _without_margins(line: str) -> str:
    """A comment mark is no cell of its own."""
    return re.sub(r"^([#%]) +", r"\1", line.strip())


def read_columns(path: StrPath, required: Sequence[str], optional: Sequence[str] = ()) -> Columns:
    chunks = Table(path, required, optional).chunks()
    values, lines = zip(*((chunk.values, np.array(chunk.lines)) for chunk in chunks), strict=True)
    joined = {name: np.concatenate([each[name] for each in values]) for name in values[0]}
    return Columns(joined, np.concatenate(lines))
