"""The reliability diagram: what happened against what was predicted, above the scores' spread."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from trueodds.base.errors import check_choice
from trueodds.base.types import Floats
from trueodds.present import style
from trueodds.stats.figures import Bins, Histogram
from trueodds.workflows.audit_result import Audit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = ("auto", "binned", "smooth", "both")
DIAGRAM_SIZE = (5.6, 4.8)
RARE = 0.05  # below this rate, linear axes squeeze nearly all scores into one corner
_EXTREME = 1e-12  # log-odds axes reach no further
_STRIP = 0.17  # the share of the height that the score distribution takes
_MARGIN = 0.03

Limits = tuple[float, float]


def draw_reliability(
    audits: Mapping[str, Audit],
    ax: "Axes",
    *,
    kind: str = "auto",
    log_odds: bool | None = None,
    distribution: bool = True,
    colors: Sequence[str] = (),
) -> None:
    """Draw each audit under its name; `Audit.plot` documents the options."""
    check_choice("kind", kind, KINDS)
    shown = list(audits.values())
    log_odds = suits_log_odds(shown) if log_odds is None else log_odds
    bins = [plotted_bins(audit, log_odds) for audit in shown]
    limits = _log_odds_limits(bins) if log_odds else _linear_limits(bins)
    _frame(ax, limits, log_odds, _STRIP if distribution else 0)
    ax.plot(limits, limits, label="Perfect calibration", **style.REFERENCE)
    for index, (name, audit) in enumerate(audits.items()):
        look = style.series(index) | ({"color": colors[index % len(colors)]} if colors else {})
        points, curve = parts(audit, kind, alone=len(shown) == 1)
        if curve:
            _curve(ax, audit, limits, look["color"], "" if points and name else name or "Smoothed")
        if points:
            _points(
                ax, bins[index], limits, look, name or "Binned", joined=len(shown) > 1 and not curve
            )
        if distribution:
            histogram = audit.log_odds_histogram if log_odds else audit.histogram
            _distribution(ax, audit, histogram, look["color"] if len(shown) > 1 else None)
    names = ("Predicted probability", "Observed rate")
    if shown[0].kind == "top-label":
        names = ("Confidence in the predicted class", "Accuracy")
    scale = " (log-odds scale)" if log_odds else ""
    style.finish(ax, names[0] + scale, names[1], legend="upper left")


def suits_log_odds(audits: Sequence[Audit]) -> bool:
    """Whether one outcome is predicted so rarely that its scores need spreading out."""
    return any(
        not RARE <= audit.mean_predicted.value <= 1 - RARE and audit.n_certain < audit.n_rows
        for audit in audits
    )


def plotted_bins(audit: Audit, log_odds: bool) -> Bins:
    """The bins asked for, unless they would lump rare events or tied scores together."""
    return audit.verdict_bins if log_odds or is_tied(audit) else audit.bins


def is_tied(audit: Audit) -> bool:
    """Whether there are so few distinct scores that each has a bin of its own."""
    return bool((audit.verdict_bins.least == audit.verdict_bins.greatest).all())


def parts(audit: Audit, kind: str = "auto", *, alone: bool = True) -> tuple[bool, bool]:
    """Whether to draw the bins, and whether the curve."""
    if not audit.curve.predicted.size or (kind == "auto" and is_tied(audit)):
        return True, False
    return kind != "smooth", kind in ("smooth", "both") or (kind == "auto" and alone)


def _linear_limits(bins: Sequence[Bins]) -> Limits:
    values = np.hstack([(b.least, b.greatest, b.observed_rate) for b in bins])
    low, high = math.floor(values.min() * 10) / 10, math.ceil(values.max() * 10) / 10
    return (low, high) if 0 < high - low < 0.75 else (0, 1)


def _log_odds_limits(bins: Sequence[Bins]) -> Limits:
    values = np.hstack([(b.mean_predicted, b.observed_rate) for b in bins])
    values = values[(values > 0) & (values < 1)].clip(_EXTREME, 1 - _EXTREME)
    odds = values / (1 - values) if values.size else np.array([0.01, 100])
    low, high = odds.min() / 3, odds.max() * 3
    return low / (1 + low), high / (1 + high)


def _frame(ax: "Axes", limits: Limits, log_odds: bool, strip: float) -> None:
    """Both axes over `limits`, with `strip` of the height left free below."""
    from matplotlib.ticker import MaxNLocator

    scale = "logit" if log_odds else "linear"
    ax.set(xscale=scale, yscale=scale)
    transform = ax.xaxis.get_transform()
    low, high = transform.transform(np.array(limits))
    margin = _MARGIN * (high - low)
    below = (high - low + 2 * margin) * strip / (1 - strip)
    ends = np.array([low - margin - below, low - margin, high + margin])
    bottom, left, right = transform.inverted().transform(ends)
    ax.set(xlim=(left, right), ylim=(bottom, right))
    ticks = (
        _log_odds_ticks(limits)
        if log_odds
        else MaxNLocator(6, steps=[1, 2, 5]).tick_values(*limits)
    )
    ticks = [tick for tick in ticks if left <= tick <= right]
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ticks, [f"{100 * tick:.12g}%" for tick in ticks])
        axis.set_ticks([], minor=True)
    ax.spines["left"].set_bounds(left, right)


def _log_odds_ticks(limits: Limits) -> list[float]:
    """Round probabilities: more of them on a short axis, fewer on a long one."""
    tails = 10.0 ** -np.arange(1, 13)
    for lower in [
        np.append(tails, [0.3, *tails[1:] * 3]),
        tails,
        tails[1::2],
        tails[2::3],
        tails[5::6],
    ]:
        ticks = sorted(t for t in [*lower, 0.5, *(1 - lower)] if limits[0] <= t <= limits[1])
        if sum(len(f"{100 * tick:.12g}%") + 2 for tick in ticks) <= 48:
            break
    return ticks


def _curve(ax: "Axes", audit: Audit, limits: Limits, color: str, label: str) -> None:
    curve = audit.curve
    inside = (curve.predicted >= limits[0]) & (curve.predicted <= limits[1])
    x, y = curve.predicted[inside], curve.observed[inside]
    low, high = curve.low[inside].clip(*limits), curve.high[inside].clip(*limits)
    ax.fill_between(x, low, high, color=color, **style.BAND)
    ax.plot(x, np.where(y == y.clip(*limits), y, np.nan), color=color, label=label)


def _points(
    ax: "Axes", bins: Bins, limits: Limits, look: dict[str, Any], label: str, *, joined: bool
) -> None:
    x, y = bins.mean_predicted.clip(*limits), bins.observed_rate.clip(*limits)
    size = 5 if len(x) <= 40 else 2
    ax.vlines(x, bins.low.clip(*limits), bins.high.clip(*limits), look["color"], linewidth=1)
    ax.plot(
        x, y, linestyle="-" if joined else "", linewidth=1.2, markersize=size, label=label, **look
    )
    # Log-odds axes cannot show 0 or 1, so such a point is drawn hollow at the edge.
    beyond = (x != bins.mean_predicted) | (y != bins.observed_rate)
    ax.plot(x[beyond], y[beyond], linestyle="", markersize=size, markerfacecolor="white", **look)


def _distribution(ax: "Axes", audit: Audit, histogram: Histogram, color: str | None) -> None:
    """Each outcome's scores, back to back; or with a `color`, the outline of all scores."""
    edges = histogram.edges.clip(*ax.get_xlim())

    def bars(shares: Floats, base: float, height: float, **look: Any) -> None:
        tops = base + height * shares / (shares.max() or 1)
        ax.stairs(tops, edges, baseline=base, transform=ax.get_xaxis_transform(), **look)

    if color:
        bars(histogram.positives + histogram.negatives, 0, 0.9 * _STRIP, color=color)
        return
    names = ("right", "wrong") if audit.kind == "top-label" else ("positive", "negative")
    sides = [(histogram.positives, 1, "#444444"), (histogram.negatives, -1, "#aaaaaa")]
    for name, (shares, side, grey) in zip(names, sides):
        bars(shares, _STRIP / 2, side * 0.44 * _STRIP, color=grey, fill=True, linewidth=0)
        at = (-0.012, _STRIP / 2 + side * 0.022)
        ax.text(*at, name, transform=ax.transAxes, ha="right", va="center", size="x-small")
