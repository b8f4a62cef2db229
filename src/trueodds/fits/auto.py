"""The default method: leave the scores alone, and move only as far as the evidence goes.

Rising splines are fitted under a few beliefs, from "already calibrated" to "only the order means
anything". Their probabilities are averaged by evidence, since picking one would add noise.
"""

import numpy as np

from trueodds.base.ops import expit, logit, softplus
from trueodds.base.types import Floats
from trueodds.fits.knots import Knots, pooled
from trueodds.fits.parametric import log_odds_link
from trueodds.fits.spline import Priors, fit_splines, log_odds
from trueodds.maps.shapes import Curve
from trueodds.tallies.tally import Tally, on_grid

_BELIEFS = np.array(
    [
        # share level  slope  bends  length tilt tails rank pivot
        [0.30, 0.003, 0.003, 0.003, 0.3, 0.0, 0.0, 0.0, 0],
        [0.12, 0.15, 0.35, 0.25, 0.3, -0.1, 0.35, 0.0, 1],
        [0.12, 0.25, 0.5, 0.4, 0.3, 0.5, 0.75, 0.0, 0.5],
        [0.08, 0.2, 0.2, 0.2, 0.3, -0.8, -0.2, 0.0, 0],
        [0.36, 4.0, 0.6, 1.0, 0.3, -1.0, 0.5, 0.3, 0],
        [0.02, 4.0, 1.5, 2.0, 0.1, -1.0, 0.0, 1.0, 0],
        [0.002, 4.0, 1.5, 4.0, 1e-9, -2.0, 0.0, 1.0, 0],
    ]
)
_TEMPER = 0.5
_GAP_SPREAD = 0.7
_FLOOR = 0.1
_FEW = 8.0
_TAIL_SLOPE = 1e-3


def fit_auto(tally: Tally) -> Curve:
    """A strictly increasing map. It takes any tally, even one row."""
    tally = on_grid(tally)
    # Each outcome is counted in its own effective rows; the offset undoes that for the odds.
    negative_unit, positive_unit = tally.unit_weights
    negatives, positives = tally.sides()
    negatives, positives = negatives / negative_unit, positives / positive_unit
    offset = float(np.log(negative_unit) - np.log(positive_unit))
    base = float(np.log((positives.sum() + 0.5) / (negatives.sum() + 0.5))) - offset

    knots = Knots.of(tally, positives, negatives)
    priors = _priors(knots, tally, base)
    cells = pooled(knots.places(tally.log_odds), positives, negatives)
    parameters, evidence = fit_splines(priors, *cells, offset)
    log_weight = _TEMPER * evidence + np.log(_BELIEFS[:, 0])
    log_weight[0] += np.log1p((_FEW / (min(positives.sum(), negatives.sum()) + 1)) ** 2)

    x = np.union1d(knots.scores, knots.axis.outskirts)
    curves = log_odds(priors.design(knots.places(x)), parameters)
    if tally.scale != "margin":
        unseen = (x < knots.scores[0]) | (x > knots.scores[-1])
        curves[0, unseen] += (x - knots.axis(x))[unseen]
    y = _average(curves, log_weight)
    x, y = _short_of_certainty(x, y, _limits(tally, np.interp(tally.log_odds, x, y)))
    return Curve(x, y, (_TAIL_SLOPE / knots.axis.unit,) * 2, log_odds_link(tally))


def _priors(knots: Knots, tally: Tally, base: float) -> Priors:
    _, level, slope, bends, length, tilt, tails, by_rank, pivot = _BELIEFS.T[..., None]
    x, rank = knots.x, knots.rank
    z = knots.axis(tally.log_odds)
    spread = tally.weight / tally.weight.sum() * expit(z) * expit(-z) + 1e-300
    pivot = (pivot * (z @ spread / spread.sum())).clip(x[0], x[-1])
    mean = pivot
    if tally.scale == "margin":
        level, slope, tilt, pivot = np.maximum(level, 3), np.maximum(slope, 1), tilt * 0, pivot * 0
        mean = pivot + base
    by_score = np.log(np.diff(x)) - tails * np.log(np.hypot(1, (x[1:] + x[:-1]) / 2))
    rises = tilt + (1 - by_rank) * by_score + by_rank * np.log(np.diff(logit(rank)) + 0.05)
    middle = (rank[1:] + rank[:-1]) / 2
    kernel = np.exp(-np.abs(middle[:, None] - middle) / length[..., None])
    gap = (knots.scores[:-1] < knots.axis.low) | (knots.scores[1:] > knots.axis.high)
    covariance = np.zeros((len(_BELIEFS), len(x), len(x)))
    covariance[:, :1, 0] = level**2
    covariance[:, 1:, 1:] = slope[..., None] ** 2 + bends[..., None] ** 2 * kernel
    covariance[:, 1:, 1:] += np.diag(gap * _GAP_SPREAD**2 + 1e-6)
    return Priors(
        np.hstack([mean, rises.clip(max=7)]),
        covariance,
        np.interp(pivot[:, 0], x, np.arange(len(x))),
    )


def _average(curves: Floats, log_weight: Floats) -> Floats:
    """The log-odds of the weighted mean probability, exact far into both tails."""
    positive = np.logaddexp.reduce(log_weight[:, None] - softplus(-curves))
    negative = np.logaddexp.reduce(log_weight[:, None] - softplus(curves))
    return positive - negative


def _limits(tally: Tally, fitted: Floats) -> Floats:
    """The least and greatest log-odds that the rows can vouch for.

    An outcome's probability stays above about a tenth of a row's worth. With few rows of it,
    that would override the scores, so the limit is never over a hundredth of its mean.
    """
    rate = expit(np.array([-fitted, fitted])) @ tally.weight / tally.weight.sum()
    rows = np.sum(tally.sides(), axis=1) / tally.unit_weights
    negative, positive = logit(_FLOOR * rate / (rows + 10))
    return np.array([positive, -negative])


def _short_of_certainty(x: Floats, y: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """The curve, bent at its limits. It goes on rising gently, so the tails keep their order."""
    bent = np.union1d(x, np.interp(limits, y, x))
    y = np.interp(bent, x, y)
    inside = y.clip(*limits)
    return bent, np.maximum.accumulate(inside + 0.2 * np.arcsinh(y - inside))
