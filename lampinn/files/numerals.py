"""Numbers as spreadsheets and people write them."""

import math
import re
from collections.abc import Callable, Iterable

MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}

_SPACED_GROUP = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


def parse_number(text: str, decimal_mark: Callable[[], str | None]) -> float:
    """NaN for a cell that holds no value. `decimal_mark` is asked only about the likes of 1,234.

    A `ValueError` says what is wrong with the text.
    """
    plain = _plain(text)
    if plain.casefold() in MISSING:
        return math.nan
    marks = _possible_marks(plain)
    if not marks:
        raise ValueError("is not a number")
    mark = decimal_mark() if _EITHER.fullmatch(plain) else marks[0]
    if mark is None:
        whole = re.sub("[.,]", "", plain)
        raise ValueError(f"may mean {whole} or a fraction; write {whole} or {plain}0")
    value = float(plain.replace("," if mark == "." else ".", "").replace(",", "."))
    if math.isinf(value):
        raise ValueError("is too large")
    return value


def is_number(text: str) -> bool:
    return bool(_possible_marks(_plain(text)))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell proves to be in use."""
    return {marks[0] for cell in cells if len(marks := _possible_marks(_plain(cell))) == 1}


def _plain(text: str) -> str:
    return _SPACED_GROUP.sub("", text.strip().removeprefix("'")).replace("−", "-")


def _possible_marks(plain: str) -> list[str]:
    if not re.match(r"[+-]?[.,]?\d", plain):
        return []
    return [mark for mark, form in _WITH_MARK.items() if form.fullmatch(plain)]
