"""Subgroups and classes, worst first."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

from trueodds.base.errors import InputError
from trueodds.present import formats as fmt
from trueodds.present import style
from trueodds.present.document import Picture, Section, Table
from trueodds.present.views.audit.words import short
from trueodds.workflows.audit_result import Audit, Figures, Subgroup

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_DRAWN = 12
_NOUNS = {"groups": ("Subgroup", "Subgroups"), "classes": ("Class", "Classes")}
_LOOKS = {
    "miscalibrated": {"color": style.RED, "marker": "s"},
    "inconclusive": {"color": style.GREY, "marker": "o", "markerfacecolor": "white"},
    "calibrated": {"color": style.BLUE, "marker": "o"},
}


def sections(audit: Audit) -> Iterator[Section]:
    for kind, (noun, plural) in _NOUNS.items():
        if not (members := getattr(audit, kind)):
            continue
        drawn = min(len(members), MOST_DRAWN)
        which = f"The worst {drawn} of {len(members):,}. " if drawn < len(members) else ""
        caption = f"{which}Bars are 95% intervals, widened for the number of {plural.lower()}."
        picture = Picture(partial(draw, audit, kind), caption, (5.6, 1.2 + 0.3 * drawn))
        yield Section(f"{plural}, worst first", [picture, errors(members, noun)])
        yield Section(f"{plural} in detail", [_detail(members, noun)], page_only=True)


def errors(members: Mapping[str, Figures], noun: str) -> Table:
    """What each verdict rests on."""
    rows = [
        [
            fmt.name(name, 60),
            member.verdict,
            fmt.count(member.n_rows),
            fmt.estimate(member.calibration_error, short),
            short(member.tolerance),
        ]
        for name, member in members.items()
    ]
    return Table([noun, "Verdict", "Rows", "Error (95% interval)", "Tolerance"], rows)


def _detail(members: Mapping[str, Subgroup], noun: str) -> Table:
    rows = [
        [
            fmt.name(name, 60),
            fmt.percent(member.mean_predicted.value),
            fmt.percent(member.base_rate.value),
            fmt.number(member.slope.value, 2),
            short(member.auc.value),
            fmt.p_value(member.adjusted_p_value),
        ]
        for name, member in members.items()
    ]
    return Table([noun, "Predicted", "Observed", "Slope", "AUC", "Adjusted p"], rows)


def draw(audit: Audit, kind: str, ax: "Axes", *, most: int = MOST_DRAWN) -> None:
    """Each member's calibration error against its tolerance."""
    members: list[Subgroup] = list(islice(getattr(audit, kind).values(), most))
    if not members:
        needs = "by=" if kind == "groups" else "multiclass scores"
        raise InputError(f"This audit has no {kind} to plot. Make one with {needs}.")
    for verdict, look in _LOOKS.items():
        errors = {at: m.calibration_error for at, m in enumerate(members) if m.verdict == verdict}
        for at, error in errors.items():
            ax.plot([error.low, error.high], [at, at], color=look["color"], linewidth=1.5)
        if errors:
            ax.plot(
                [e.value for e in errors.values()],
                list(errors),
                linestyle="",
                label=verdict,
                **look,
            )
    places = range(len(members))
    ax.plot([m.tolerance for m in members], places, "|k", markersize=12, label="tolerance")
    ax.set_yticks(places, [style.label(member.name, 22) for member in members])
    ax.set(ylim=(len(members) - 0.4, -0.6), xlim=(0, None))
    style.finish(ax, "Calibration error", "", legend=None)
    ax.legend(
        loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, fontsize="small",
        handletextpad=0, columnspacing=0.6, borderaxespad=0,
    )  # fmt: skip
