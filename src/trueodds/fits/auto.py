"""The default method: leave the scores alone, and move only as far as the evidence goes.

Rising splines are fitted under a few beliefs, from "already calibrated" to "only the order means
anything". Their probabilities are averaged by evidence, since picking one would add noise.
"""

from typing import NamedTuple

import numpy as np

from trueodds.base.ops import expit, logit, softplus
from trueodds.base.types import Floats
from trueodds.fits.knots import Knots, pooled
from trueodds.fits.parametric import log_odds_link
from trueodds.fits.spline import Priors, fit_splines, log_odds
from trueodds.maps.shapes import Curve
from trueodds.tallies.tally import Tally, on_grid


class _Belief(NamedTuple):
    """What the map may look like, in log-odds, before the outcomes are seen."""

    share: float  # prior weight
    tilt: float  # expected log slope
    tails: float  # the expected slope falls as this power of the distance from even odds
    by_rank: float  # how far rises are expected to follow the ranks, not the scores
    pivot: float  # where the map is expected to cross the identity: 0 even odds, 1 a typical score
    level_sd: float  # the spread of the map at the pivot
    slope_sd: float  # the spread of the log slope overall
    bend_sd: float  # and of its local departures,
    bend_length: float  # which last about this share of the rows


_BELIEFS = [
    _Belief(0.2, 0.0, 0.0, 0.0, 0.0, 0.003, 0.003, 0.003, 0.4),  # calibrated
    _Belief(0.2, -0.4, 0.25, 0.0, 1.2, 0.13, 0.4, 0.35, 0.4),  # right on average
    _Belief(0.14, 0.5, 0.6, 0.0, 0.4, 0.25, 0.5, 0.25, 0.4),  # timid in the middle
    _Belief(0.1, -1.1, -0.35, 0.0, 0.0, 0.15, 0.12, 0.1, 0.4),  # overconfident
    _Belief(0.33, -1.3, 0.6, 0.35, 0.5, 3.0, 0.45, 1.3, 0.4),  # far off
    _Belief(0.03, -1.0, 0.0, 1.0, 0.0, 4.0, 1.5, 3.0, 0.1),  # any smooth curve
    _Belief(0.002, -2.0, 0.0, 1.0, 0.0, 4.0, 1.5, 4.0, 1e-9),  # a staircase
]
# No belief is exactly right, so the evidence between them is taken at less than face value.
_TEMPER = 0.4
_FEW_ROWS = 8.0  # with about this few of an outcome, "calibrated" gains prior weight
_GAP_SD = 1.0  # the spread of the log rise from a score of 0, or to 1, under every belief
_LARGEST_LOG_RISE = 7.0
_TAIL_SLOPE = 1e-3


def fit_auto(tally: Tally) -> Curve:
    """A strictly increasing map. It takes any tally, even one row."""
    tally = on_grid(tally)
    # Each outcome is counted in its own effective rows; the offset undoes that for the odds.
    negative_unit, positive_unit = tally.unit_weights
    negatives, positives = tally.sides()
    negatives, positives = negatives / negative_unit, positives / positive_unit
    offset = float(np.log(negative_unit) - np.log(positive_unit))
    totals = np.array([negatives.sum(), positives.sum()])
    base = float(np.log((totals[1] + 0.5) / (totals[0] + 0.5))) - offset

    knots = Knots.of(tally, positives, negatives)
    priors = _priors(tally, knots, base)
    cells = pooled(knots.places(tally.log_odds), positives, negatives)
    parameters, evidence = fit_splines(priors, *cells, offset, base)
    log_weight = _TEMPER * evidence + np.log([belief.share for belief in _BELIEFS])
    log_weight[0] += np.log1p((_FEW_ROWS / (totals.min() + 1)) ** 3)

    x = np.union1d(knots.scores, knots.axis.outskirts)
    curves = log_odds(priors.design(knots.places(x)), parameters)
    if tally.scale != "margin":  # calibrated scores are so beyond the fitted range too
        curves[0] += (x - knots.axis(x)) * ((x < knots.scores[0]) | (x > knots.scores[-1]))
    y = _average(curves, log_weight)
    rates = expit(np.interp(tally.log_odds, x, y) * [[-1], [1]]) @ tally.weight / tally.weight.sum()
    x, y = _short_of_certainty(x, y, rates, totals)
    return Curve(x, y, (_TAIL_SLOPE / knots.axis.unit,) * 2, log_odds_link(tally))


def _priors(tally: Tally, knots: Knots, base: float) -> Priors:
    """The beliefs as Gaussians over these knots. `base` is the log-odds of the base rate."""
    columns = np.array(_BELIEFS).T[..., None]
    _, tilt, tails, by_rank, pivot, level_sd, slope_sd, bend_sd, bend_length = columns
    x = knots.x
    if tally.scale == "margin":  # no identity to stay near, so only the shapes are believed
        pivot, level, tilt = 0 * pivot, 0 * pivot + base, 0 * tilt - 0.5
        level_sd, slope_sd = np.maximum(level_sd, 3), np.maximum(slope_sd, 1)
    else:
        level = pivot = (pivot * _typical_score(tally, knots)).clip(x[0], x[-1])
    by_score = np.log(np.diff(x)) - tails * np.log(np.hypot(1, (x[1:] + x[:-1]) / 2))
    # The two sides of a jump have the same rank, yet may differ.
    rises = tilt + (1 - by_rank) * by_score + by_rank * np.log(np.diff(logit(knots.rank)) + 0.05)
    mean = np.hstack([level, rises.clip(max=_LARGEST_LOG_RISE)])

    middle = (knots.rank[1:] + knots.rank[:-1]) / 2
    alike = np.exp(-np.abs(middle[:, None] - middle) / bend_length[..., None])
    is_gap = (knots.scores[:-1] < knots.axis.low) | (knots.scores[1:] > knots.axis.high)
    covariance = np.zeros((len(_BELIEFS), len(x), len(x)))
    covariance[:, :1, 0] = level_sd**2
    covariance[:, 1:, 1:] = slope_sd[..., None] ** 2 + bend_sd[..., None] ** 2 * alike
    covariance[:, 1:, 1:] += np.diag(is_gap * _GAP_SD**2 + 1e-6)
    return Priors(mean, covariance, np.interp(pivot[:, 0], x, np.arange(len(x))))


def _typical_score(tally: Tally, knots: Knots) -> float:
    """The log-odds about which a small change of slope keeps the mean probability."""
    x = knots.axis(tally.log_odds)
    return np.average(x, weights=tally.weight / tally.weight.sum() * expit(x) * expit(-x) + 1e-300)


def _average(curves: Floats, log_weight: Floats) -> Floats:
    """The log-odds of the weighted mean probability, exact far into both tails."""
    positive = np.logaddexp.reduce(log_weight[:, None] - softplus(-curves))
    negative = np.logaddexp.reduce(log_weight[:, None] - softplus(curves))
    return positive - negative


def _short_of_certainty(x: Floats, y: Floats, rates: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The curve, levelled off where an outcome's chance falls to a tenth of a row's worth.

    With few `rows` of the outcome, that is no more than a hundredth of its mean rate. The curve
    goes on rising gently, so that scores as far out as 1e-300 keep their order in float64.
    """
    negative, positive = logit(np.maximum(0.1 * rates / (rows + 10), 1e-14))
    bent = np.union1d(x, np.interp([positive, -negative], y, x))
    y = np.interp(bent, x, y)
    inside = y.clip(positive, -negative)
    return bent, np.maximum.accumulate(inside + 0.2 * np.arcsinh(y - inside))
