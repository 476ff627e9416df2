"""Numbers as spreadsheets and people write them."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

DecimalMark = Callable[[str], str | None]  # the table's, given a text that is in doubt

MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}

_SPACED_GROUP = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_BEFORE_THREE_DIGITS = {mark: re.compile(rf"\{mark}\d{{3}}(?![\deE])") for mark in ".,"}
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def parse_number(text: str, decimal_mark: DecimalMark) -> float:
    """NaN for a cell that holds no value. `decimal_mark` is asked only about the likes of 1,234.

    A `ValueError` says what is wrong with the text.
    """
    plain = _plain(text)
    if plain.casefold() in MISSING:
        return math.nan
    marks = _possible_marks(plain)
    if not marks:
        raise ValueError("is not a number")
    mark = decimal_mark(plain) if _EITHER.fullmatch(plain) else marks[0]
    if mark is None:
        whole = re.sub("[.,]", "", plain)
        raise ValueError(f"may mean {whole} or a fraction; write {whole} or {plain}0")
    value = float(plain.replace("," if mark == "." else ".", "").replace(",", "."))
    if math.isinf(value):
        raise ValueError("is too large")
    return value


def plain_numbers(texts: Sequence[str], decimal_mark: DecimalMark) -> NDArray[np.float64] | None:
    """What `parse_number` gives, but quickly. None unless all are numbers without groups."""
    joined = " ".join(texts)
    if "_" in joined or any(is_in_doubt(joined, mark, decimal_mark) for mark in ".,"):
        return None
    try:
        values = np.array([t.replace(",", ".") for t in texts] if "," in joined else texts, float)
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None


def is_in_doubt(text: str, mark: str, decimal_mark: DecimalMark) -> bool:
    """Whether the mark may group thousands anywhere in the text."""
    return bool(_BEFORE_THREE_DIGITS[mark].search(text)) and decimal_mark(mark) != mark


def is_number(text: str) -> bool:
    return bool(_possible_marks(_plain(text)))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves to be in use."""
    proved: set[str] = set()
    for cell in cells:
        points, commas = cell.count("."), cell.count(",")
        may_be_news = points + commas > 1 or ("." if points else ",") not in proved
        if (points or commas) and may_be_news and len(marks := _possible_marks(_plain(cell))) == 1:
            proved.update(marks)
    return proved


def _plain(text: str) -> str:
    return _SPACED_GROUP.sub("", text.strip().removeprefix("'")).replace("−", "-")


def _possible_marks(plain: str) -> list[str]:
    if not re.match(r"[+-]?[.,]?\d", plain):
        return []
    return [mark for mark, form in _WITH_MARK.items() if form.fullmatch(plain)]
