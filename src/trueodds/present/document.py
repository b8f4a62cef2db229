"""What a result says, apart from how it looks. The terminal, notebooks and pages all render this.

Every string here is plain text, never markup.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Table:
    """Formatted cells. The first column names the row; the others align right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    """Drawn only where pictures can be shown."""

    draw: Callable[["Axes"], object]
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[str | Table | Picture]  # a string is a paragraph
    page_only: bool = False  # too much detail for a terminal


@dataclass(frozen=True)
class Document:
    title: str
    headline: str  # the answer, in a sentence
    sections: Sequence[Section]
    tone: Literal["good", "bad", "neutral"] = "neutral"
