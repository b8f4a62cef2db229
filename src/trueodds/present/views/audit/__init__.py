"""One audit: the verdict, the picture, what to do next, then the detail and the method."""

from functools import partial
from typing import TYPE_CHECKING, Any

from trueodds.present.document import Document, Picture, Section
from trueodds.present.reliability import (
    DIAGRAM_SIZE,
    draw_reliability,
    plotted_bins,
    suits_log_odds,
)
from trueodds.present.style import BLUE, RED
from trueodds.present.views.audit import subgroups, tables, words
from trueodds.workflows.audit_result import Audit

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def describe(audit: Audit) -> Document:
    diagram = Picture(
        partial(draw, audit), words.caption(list(_stages(audit).values())), DIAGRAM_SIZE
    )
    sections = [
        Section("", [diagram, words.evidence(audit), *audit.notes]),
        Section("What to do next", [words.advice(audit)]),
        Section("Before and after", _change(audit)),
        *subgroups.sections(audit),
        Section("Scores", [tables.scores(audit), words.noise_floor(audit)]),
        Section("Reliability table", _reliability(audit)),
        Section("Validation statistics", [tables.validation(audit)], page_only=True),
        Section(
            "Where the loss comes from", [tables.decomposition(audit), words.CORP], page_only=True
        ),
        Section("Method", words.method(audit), page_only=True),
    ]
    return Document(words.title(audit), words.headline(audit), sections, words.tone([audit]))


def draw(audit: Audit, ax: "Axes", *, kind: str = "auto", **options: Any) -> None:
    if kind in ("groups", "classes"):
        subgroups.draw(audit, kind, ax, **options)
    else:
        colors = (RED, BLUE) if audit.before else ()
        draw_reliability(_stages(audit), ax, **{"kind": kind, "colors": colors} | options)


def _stages(audit: Audit) -> dict[str, Audit]:
    return {"Before": audit.before, "After": audit} if audit.before else {"": audit}


def _change(audit: Audit) -> list[Any]:
    if audit.before is None:
        return []
    return [
        tables.side_by_side(_stages(audit), "Scores"),
        words.difference(audit.change, "Calibration") if audit.change else "",
    ]


def _reliability(audit: Audit) -> list[Any]:
    bins = plotted_bins(audit, suits_log_odds([audit]))
    return [tables.reliability(bins)]
