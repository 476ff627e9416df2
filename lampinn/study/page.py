"""A report as one HTML file that needs no script, network or neighbouring file."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from matplotlib.figure import Figure

from lampinn import __version__
from lampinn.files.atomic import StrPath, atomic_path

DOTS_PER_INCH = 110


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    figure: Figure
    caption: str

    @property
    def address(self) -> str:
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH)
        return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Picture]  # a string is a paragraph


def write_page(path: StrPath, title: str, summary: str, sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lampinn.study"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = _cell
    page = environment.get_template("page.html").render(
        title=title, summary=summary, sections=sections, version=__version__
    )
    with atomic_path(path) as draft:
        draft.write_text(page, encoding="utf-8")


def literal(text: str) -> str:
    """A user's text for a figure, where dollar signs would otherwise start a formula."""
    return text.replace("$", r"\$")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.2e}" if 0 < abs(value) < 1e-2 else f"{value:.4g}"
    return "" if value is None else str(value)
