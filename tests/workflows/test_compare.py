import json
import warnings

import numpy as np
import pytest
from comparing import simulate as simulate_claims
from samples import simulate
from scipy.special import expit, logit, softmax
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit

import trueodds as to

Y, P = simulate(3000, 0.5, 0.3)


@pytest.mark.filterwarnings("ignore::trueodds.CalibrationWarning")
def test_choosing_a_winner_does_not_invent_a_gain():
    found = simulate_claims(300, slope=1, runs=60)
    assert found["claims a gain"] <= 0.05
    assert found["reported"] <= 0 < found["winner's own line"]


def test_a_real_gain_is_found_and_covered():
    found = simulate_claims(3000, slope=0.5, runs=60)
    assert found["claims a gain"] >= 0.95
    assert found["covers"] >= 0.87  # 95% less three standard errors


@pytest.mark.parametrize("cv", [KFold(4, shuffle=True, random_state=0), TimeSeriesSplit(3)])
def test_losses_are_those_of_a_plain_cross_validation_loop(cv):
    weights = np.random.default_rng(0).lognormal(size=len(Y))
    result = to.compare(Y, P, ["isotonic", "beta"], cv, sample_weight=weights)
    for method in ("isotonic", "beta"):
        held = np.concatenate([test for _, test in cv.split(P)])
        fits = [(to.Calibrator(method).fit(P[a], Y[a], weights[a]), b) for a, b in cv.split(P)]
        q = np.concatenate([fit.predict(P[test]) for fit, test in fits])
        y, raw, w = Y[held], P[held], weights[held]
        line = result.methods[method]
        assert line.log_loss == pytest.approx(to.metrics.log_loss(y, q, sample_weight=w))
        assert line.ece == pytest.approx(
            to.metrics.expected_calibration_error(y, q, sample_weight=w)
        )
        assert line.brier_gain.value == pytest.approx(
            np.average((y - raw) ** 2 - (y - q) ** 2, weights=w)
        )


def test_the_default_keeps_auto_and_a_list_keeps_its_winner():
    result = to.compare(Y, P)
    assert result.best == result.calibrator.method == "auto"
    np.testing.assert_array_equal(
        result.calibrator.predict(P), to.Calibrator().fit(P, Y).predict(P)
    )
    assert "logistic" in result.tied
    assert result.methods["auto"].auc_change == 0
    assert (
        result.methods["isotonic"].distinct_outputs < 100 < result.methods["raw"].distinct_outputs
    )
    assert to.compare(Y, P, ["temperature", "logistic"]).best == "logistic"


def test_it_says_when_to_leave_the_scores_alone():
    result = to.compare(*simulate(3000))
    assert result.raw_is_as_good
    assert "Leaving the scores alone" in str(result)


def test_it_says_which_distortions_a_sigmoid_can_follow():
    rng = np.random.default_rng(0)
    p, draw = rng.random(8000), rng.random(8000)
    assert to.compare(draw < expit(8 * p - 4), p).sigmoid_follows
    stepped = to.compare(draw < np.select([p < 0.2, p < 0.9], [0.02, 0.5], 0.98), p)
    assert not stepped.sigmoid_follows
    assert not stepped.logistic_follows


@pytest.mark.parametrize("cv", [5, GroupKFold(5)])
def test_grouped_folds_keep_repeats_from_flattering_isotonic(cv):
    y, p = (column.repeat(20) for column in simulate(150))
    assert not to.compare(y, p, ["isotonic"]).raw_is_as_good
    grouped = to.compare(y, p, ["isotonic"], cv, groups=np.arange(3000) // 20)
    assert grouped.raw_is_as_good
    assert grouped.folds == "grouped"


def test_time_ordered_folds_fit_on_the_past_only():
    shuffled = np.random.default_rng(0).permutation(3000)
    days = np.datetime64("2020-01-01") + shuffled.astype("m8[D]")
    by_column = to.compare(Y[shuffled], P[shuffled], ["beta"], time=days)
    in_order = to.compare(Y, P, ["beta"], TimeSeriesSplit(5))
    assert by_column.gain.value == pytest.approx(in_order.gain.value)
    with pytest.raises(to.InputError, match="begin with the year"):
        to.compare(Y, P, time=["01/02/2024", "02/01/2024"] * 1500)


def test_margins_have_no_raw_line():
    result = to.compare(Y, logit(P) * 1e4, scale="margin")
    assert "raw" not in result.methods
    assert "no raw Brier score" in str(result)


def test_multiclass():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(1500, 4)) * 4
    labels = (logits / 3 + rng.gumbel(size=logits.shape)).argmax(axis=1)
    result = to.compare(labels, softmax(logits, axis=1), ["temperature", "isotonic"])
    assert (result.best, result.changed_classes) == ("temperature", 0)
    assert result.gain.low > 0.05
    assert "top-label" in str(result)


def test_wrong_certainties_and_tiny_inputs_still_report():
    result = to.compare([0, 1, 0, 1, 0], [0.0, 0.9, 1.0, 0.8, 0.1], metric="log_loss")
    assert result.methods["raw"].log_loss == np.inf
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["n_rows"] == 5
    assert "<svg" in result.to_html() or "<img" in result.to_html()


def test_a_splitter_that_repeats_rows_is_refused():
    with pytest.raises(to.InputError, match="held out once"):
        to.compare(Y, P, cv=ShuffleSplit(3, random_state=0))


def test_multiclass_counts_are_split_across_the_folds():
    scores, labels = np.repeat(np.eye(3) * 0.85 + 0.05, 3, axis=0), np.tile([0, 1, 2], 3)
    counts = np.where(scores.argmax(axis=1) == labels, 600, 200)
    counted = to.compare(labels, scores, "temperature", counts=counts)
    repeated = to.compare(labels.repeat(counts), scores.repeat(counts, axis=0), "temperature")
    assert counted.gain.value == pytest.approx(repeated.gain.value, abs=0.002)


def test_the_order_of_rows_has_no_say_in_folds_of_rows():
    rng = np.random.default_rng(0)
    scores, labels, amounts = (
        rng.dirichlet([1, 1, 1], 600),
        rng.integers(3, size=600),
        rng.random(600),
    )

    def gains(rows):
        compared = to.compare(labels[rows], scores[rows], "temperature")
        costs = {"review_cost": 0.2, "amounts": amounts[rows]}
        return compared.gain.value, to.decide(
            labels[rows] == 0, scores[rows, 0], **costs
        ).saving.value

    with warnings.catch_warnings(action="ignore"):
        assert gains(rng.permutation(600)) == pytest.approx(gains(np.arange(600)))


def test_times_in_text_are_ordered_by_their_numbers():
    labels, scores = simulate(1_200, 0.5)
    month = np.arange(1_200) // 100 + 1
    as_text = to.compare(labels, scores, "logistic", time=[f"2024-{m}" for m in month])
    assert as_text.gain == to.compare(labels, scores, "logistic", time=month).gain


def test_month_names_are_not_sorted_as_text():
    with pytest.raises(to.InputError, match="begin with the year"):
        to.compare(*simulate(300), time=np.repeat(["Jan 2024", "Feb 2024", "Mar 2024"], 100))
