from itertools import product

import numpy as np
import pytest
from monitoring import RARE, Scenario

from trueodds.inputs.rows import read_rows
from trueodds.stats import betting
from trueodds.stats.drift import name_drift
from trueodds.stats.sketch import Sketch
from trueodds.tallies.memory import tally_rows

SCORES = np.array([0.02, 0.1, 0.35, 0.6, 0.9])


def sketched(*rows):
    return Sketch.of(tally_rows(read_rows(*rows))).tally


def expected_returns(true, tolerance, negative_weight):
    """Exact, over every way in which each row can be positive, a kept negative, or dropped."""
    chances = np.stack([true, (1 - true) / negative_weight, (1 - true) * (1 - 1 / negative_weight)])
    total = np.zeros(betting.N_BETS)
    for fates in map(np.array, product(range(3), repeat=len(SCORES))):
        kept, returns = fates < 2, 0.0
        if kept.any():
            weights = np.where(fates == 0, 1.0, negative_weight)
            tally = sketched(fates[kept] == 0, SCORES[kept], weights[kept])
            returns = betting.log_returns(tally, tolerance, negative_weight)
        total += chances[fates, range(len(SCORES))].prod() * np.exp(returns)
    return total


@pytest.mark.parametrize("negative_weight", [1, 10, 100])
def test_every_bet_is_fair_against_calibrated_scores(negative_weight):
    np.testing.assert_allclose(expected_returns(SCORES, 0, negative_weight), 1, rtol=1e-12)


@pytest.mark.parametrize("signs", [[1, 1, 1, 1, 1], [-1, -1, -1, -1, -1], [1, 1, 1, -1, -1]])
def test_bets_win_only_beyond_the_tolerance(signs):
    true = SCORES + 0.015 * np.array(signs)
    assert expected_returns(true, 0.015, 1).max() <= 1 + 1e-12
    assert expected_returns(true, 0.01, 1).max() > 1


def test_a_bet_on_level_is_the_product_over_rows():
    labels = np.array([0, 1, 0, 1, 1])
    by_hand = np.log1p(0.8 * (labels - SCORES) - 0.8 * 0.01).sum()
    level_up = betting.log_returns(sketched(labels, SCORES), 0.01).reshape(-1, 10)[15, 0]
    assert level_up == pytest.approx(by_hand)


@pytest.mark.parametrize(
    "scenario",
    [Scenario(20_000, beta=RARE, weights="100:1"), Scenario(5_000, beta=RARE, weights="by score")],
)
def test_no_bet_grows_when_weights_give_the_labels_away(scenario):
    rng, ratio, returns = np.random.default_rng(0), 1.0, []
    for _ in range(200):
        tally = sketched(*scenario.week(rng))
        returns.append(betting.log_returns(tally, 0, ratio))
        ratio = betting.ratio_of_weights(tally) or ratio
    assert (np.mean(returns, axis=0) <= 4 * np.std(returns, axis=0) / 200**0.5).all()


def test_bets_that_neither_win_nor_lose_keep_the_evidence_at_one():
    wealth = np.zeros(0)
    for index in range(50):
        wealth = betting.grow(wealth, index, np.zeros(betting.N_BETS))
    assert betting.log_evidence(wealth, 50) == pytest.approx(0, abs=1e-12)


def test_a_sketch_keeps_the_totals():
    labels, scores, weights = Scenario(5_000, weights="uneven").week(np.random.default_rng(0))
    tally = sketched(labels, scores, weights)
    assert len(tally) <= 128
    assert tally.n_rows == len(labels)
    assert tally.sides()[1].sum() == pytest.approx(weights @ labels)
    assert tally.weight @ tally.probability == pytest.approx(weights @ scores)


@pytest.mark.parametrize(
    ("shift", "slope", "kind"),
    [(0.5, 1, "level"), (-0.5, 1, "level"), (0, 0.6, "slope"), (0.3, 0.6, "level and slope")],
)
def test_drift_is_named_and_measured(shift, slope, kind):
    week = Scenario(40_000, shift, slope, beta=(1, 1)).week(np.random.default_rng(0))
    named, found_shift, found_slope = name_drift(sketched(*week))
    assert named == kind
    assert found_slope == pytest.approx(slope, abs=0.04)
    assert found_shift == pytest.approx(shift, abs=0.1)
