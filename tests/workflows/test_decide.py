import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from monitoring import saving_coverage
from samples import cells, simulate
from scipy.special import expit, logit

import trueodds as to

COSTS = {"review_cost": 4, "miss_cost": 20, "false_alarm_cost": 2}
LABELS, SCORES = simulate(6_000, shift=-1)
AMOUNTS = np.random.default_rng(1).lognormal(0, 1, 6_000)


def cost_of(acted, outcome, amount=1):
    return np.where(acted, 4 + 2 * (1 - outcome), 20 * amount * outcome)


@pytest.mark.parametrize("amounts", [None, AMOUNTS])
def test_the_raw_policy_is_priced_as_by_hand(amounts):
    weights, amount = np.where(LABELS, 1, 3.0), 1 if amounts is None else amounts
    raw = to.decide(LABELS, SCORES, amounts=amounts, sample_weight=weights, **COSTS).raw
    acted = 6 / (20 * amount + 2) < SCORES
    for found, outcome in [(raw.promised, SCORES), (raw.incurred.value, LABELS)]:
        assert found == pytest.approx(np.average(cost_of(acted, outcome, amount), weights=weights))
    assert raw.acted == pytest.approx(np.average(acted, weights=weights))


def test_the_rule_is_the_cost_ratio_and_its_raw_score():
    decision = to.decide(LABELS, 100 * SCORES, scale="percent", **COSTS)
    rule = decision.rule
    assert rule.threshold == pytest.approx(6 / 22)
    assert rule.score_threshold == pytest.approx(100 * expit(logit(6 / 22) + 1), abs=4)
    acted = decision.calibrator.predict(100 * SCORES) > rule.threshold
    assert (acted == (rule.score_threshold - 1e-9 <= 100 * SCORES)).all()
    assert decision.saving.low > 0
    assert decision.calibrated.incurred.low < decision.calibrated.promised


@pytest.mark.parametrize("capacity", [300, 0.05])
@pytest.mark.parametrize("amounts", [None, np.full(6_000, 7)])
def test_calibration_cannot_help_a_top_k_queue(capacity, amounts):
    decision = to.decide(LABELS, SCORES, capacity=capacity, amounts=amounts)
    assert decision.top_k
    assert (decision.saving.low, decision.saving.high) == (0, 0)
    assert decision.raw.caught == pytest.approx(
        LABELS[SCORES.argsort()[-300:]].sum() / LABELS.sum()
    )
    assert "cannot help" in str(decision)


def test_calibration_can_help_a_queue_of_unequal_amounts():
    labels, scores = simulate(30_000, slope=0.3)
    amounts = np.random.default_rng(0).lognormal(0, 1, 30_000)
    decision = to.decide(labels, scores, amounts=amounts, capacity=0.1)
    assert not decision.top_k
    assert decision.saving.low > 0
    assert decision.calibrated.acted == pytest.approx(0.1)
    gains = decision.calibrator.predict(scores) * amounts
    assert decision.rule.least_gain == pytest.approx(np.sort(gains)[-3_000], rel=1e-3)


def test_ties_share_the_last_places():
    decision = to.decide(*cells((0.2, 20, 100), (0.8, 80, 100)), capacity=50)
    assert (decision.raw.acted, decision.raw.caught) == pytest.approx((0.25, 0.4))


def test_the_saving_is_held_out():
    rng = np.random.default_rng(0)
    savings = []
    for _ in range(30):  # the raw rule is the best there is, but isotonic beats it in sample
        scores = rng.uniform(0.3, 0.7, 300)
        savings.append(to.decide(rng.random(300) < scores, scores, method="isotonic").saving.value)
    assert np.mean(savings) < 0


@pytest.mark.parametrize("options", [{}, {"amounts": True}, {"weights": "10:1"}])
def test_the_interval_covers_the_true_saving(options):
    assert saving_coverage(runs=30, **options) >= 0.95 - 3 * (0.95 * 0.05 / 30) ** 0.5


def test_net_benefit_follows_its_definition():
    curve = to.decide(LABELS, SCORES).net_benefit
    for threshold, raw, everyone in zip(curve.thresholds, curve.raw, curve.act_on_all):
        worth = LABELS - (1 - LABELS) * threshold / (1 - threshold)
        assert (raw, everyone) == pytest.approx(
            (np.mean(worth * (threshold <= SCORES)), worth.mean())
        )


def test_counts_weight_scale_and_tallies_agree_with_rows():
    rows = to.decide(LABELS.repeat(2), SCORES.repeat(2), capacity=4_000, **COSTS)
    twice = to.decide(LABELS, SCORES, counts=[2] * 6_000, capacity=4_000, **COSTS)
    assert twice.to_dict() == rows.to_dict()
    light, heavy = (to.decide(LABELS, SCORES, sample_weight=AMOUNTS * k) for k in (1e-3, 1e3))
    assert light.saving.low == pytest.approx(heavy.saving.low)
    tally = to.tally(pd.DataFrame({"label": LABELS, "score": SCORES}))
    plain = to.decide(LABELS, SCORES, **COSTS).raw.incurred.value
    assert to.decide(tally, **COSTS).raw.incurred.value == pytest.approx(plain, rel=2e-3)
    priced = [
        to.decide(LABELS.repeat(k), SCORES.repeat(k), amounts=AMOUNTS.repeat(k), counts=n, **COSTS)
        for k, n in [(2, None), (1, [2] * 6_000)]
    ]
    assert priced[0].raw.incurred.high == pytest.approx(priced[1].raw.incurred.high)


@pytest.mark.parametrize("options", [{}, {"amounts": [1, 2, 0]}, {"review_cost": 9}])
@pytest.mark.filterwarnings("ignore::trueodds.CalibrationWarning")
def test_a_handful_of_rows_gives_a_report(options):
    decision = to.decide([0, 1, 0], [0.0, 0.7, 0.4], **options)
    json.dumps(decision.to_dict(), allow_nan=False)
    assert "Act on none" in decision.to_html()
    assert decision.plot(Figure().add_subplot()).lines


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"review_cost": -1}, "review_cost"),
        ({"miss_cost": 0}, "miss_cost"),
        ({"capacity": 2.5}, "whole number"),
        ({"capacity": 10, "sample_weight": AMOUNTS}, "as a share"),
        ({"amounts": -AMOUNTS}, "row 0"),
        ({"amounts": [1, 2]}, "one value for each"),
        ({"scale": "margin"}, "Margins"),
        ({"method": "best"}, "method"),
    ],
)
def test_bad_input_is_refused(options, reason):
    with pytest.raises(to.InputError, match=reason):
        to.decide(LABELS, SCORES, **options)
