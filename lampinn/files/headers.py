"""How the titles of a table's columns are matched with the names that are asked for."""

import re
from collections.abc import Iterator, Sequence


def respelt(cells: list[str], names: list[str]) -> list[str]:
    titles = [cell.strip() for cell in cells]
    if (first := titles[0].lstrip("#% ")) in names:  # as NumPy and COMSOL write a header
        titles[0] = first
    absent = [name for name in names if name not in titles]

    def as_asked(title: str) -> str:
        alike = [name for name in absent if name.casefold() == title.casefold()]
        return alike[0] if len(alike) == 1 and title not in names else title

    return [as_asked(title) for title in titles]


def merit(cells: list[str], separator: str, names: list[str]) -> tuple[int, int, bool]:
    """How much a row looks like the header."""
    titles = respelt(cells, names)
    known = len(set(titles) & set(names))
    # A title in words can hold the names too, but it is not a row of names alone.
    if separator == " " and known <= len(titles) / 2:
        known = -1
    return known, sum(map(bool, titles)) if known == 0 else 0, not cells[0].startswith(("#", "%"))


def faults(columns: list[str], required: Sequence[str], names: list[str]) -> Iterator[str]:
    unitless = respelt([re.sub(r"[(\[].*[)\]]$", "", title) for title in columns], names)
    for name in names:
        if columns.count(name) > 1:
            yield f"two columns are named {name}"
        if name in unitless and name not in columns:
            yield (
                f"the column {columns[unitless.index(name)]!r} has a unit, and none is converted; "
                f"name it {name}, and give its values in the family's units"
            )
    if missing := [name for name in required if name not in columns]:
        yield (
            f"no column is named {', '.join(missing)}; the header has "
            f"{', '.join(map(repr, columns[:20]))} and needs {', '.join(required)}"
        )
