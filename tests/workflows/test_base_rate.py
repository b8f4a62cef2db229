import duckdb
import numpy as np
import pandas as pd
import pytest
from samples import simulate
from scipy.special import logit

import trueodds as to

P = np.array([1e-9, 0.01, 0.5, 0.99])


def undone(p, kept):
    """Bayes' rule for negatives kept at a rate."""
    return kept * p / (kept * p + 1 - p)


@pytest.mark.parametrize(
    ("scale", "scores"), [("probability", P), ("percent", 100 * P), ("logit", logit(P))]
)
def test_down_sampling_is_undone_on_each_scale(tmp_path, scale, scores):
    to.correct_base_rate(negatives_kept=0.1, scale=scale).save(tmp_path / "cal.json")
    np.testing.assert_allclose(to.load(tmp_path / "cal.json").predict(scores), undone(P, 0.1))


def test_two_rates_two_shares_and_two_steps_agree():
    halved = to.correct_base_rate(negatives_kept=0.5)
    for calibrator in [
        to.correct_base_rate(source_rate=0.5, target_rate=0.2),
        to.correct_base_rate(negatives_kept=0.2, positives_kept=0.8),
        to.correct_base_rate(halved, negatives_kept=0.5),
    ]:
        np.testing.assert_allclose(calibrator.predict(P), undone(P, 0.25))


def test_a_fit_on_down_sampled_rows_becomes_calibrated_for_all_rows():
    labels, scores = simulate(200_000, shift=-2)
    kept = (labels == 1) | (np.arange(200_000) % 10 == 0)
    fitted = to.Calibrator().fit(scores[kept], labels[kept])
    corrected = to.correct_base_rate(fitted, negatives_kept=0.1)
    assert to.metrics.expected_calibration_error(labels, fitted.predict(scores)) > 0.1
    assert to.metrics.expected_calibration_error(labels, corrected.predict(scores)) < 0.005
    frame = pd.DataFrame({"score": P})
    in_sql = duckdb.from_df(frame).project(corrected.to_sql("score")).fetchall()
    np.testing.assert_allclose(np.ravel(in_sql), corrected.predict(P), atol=1e-9)


def test_every_group_is_shifted_and_so_are_unseen_ones():
    labels, scores = simulate(2_000, shift=1)
    fitted = to.Calibrator().fit(scores, labels, by=np.arange(2_000) % 2)
    corrected, groups = to.correct_base_rate(fitted, negatives_kept=0.2), [0, 1, 7, 0]
    np.testing.assert_allclose(corrected.predict(P, groups), undone(fitted.predict(P, groups), 0.2))
    aimed = to.correct_base_rate(fitted, target_rate=0.1, scores=P, by=groups)
    assert aimed.predict(P, groups).mean() == pytest.approx(0.1)


def test_the_mean_of_unlabelled_scores_meets_the_target():
    labels, scores = simulate(3_000)
    weights = 1 + scores
    corrected = to.correct_base_rate(target_rate=0.02, scores=scores, sample_weight=weights)
    assert np.average(corrected.predict(scores), weights=weights) == pytest.approx(0.02)
    tally = to.tally(pd.DataFrame({"score": scores, "label": labels}))
    from_tally = to.correct_base_rate(target_rate=0.02, scores=tally)
    assert from_tally.predict(scores).mean() == pytest.approx(0.02, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "exactly one"),
        ({"target_rate": 0.1}, "exactly one"),
        ({"source_rate": 0.1}, "exactly one"),
        ({"negatives_kept": 0.1, "target_rate": 0.1}, "exactly one"),
        ({"negatives_kept": 10}, "one row in ten"),
        ({"target_rate": 2, "source_rate": 0.5}, "0.02 for 2%"),
        ({"negatives_kept": 0.1, "scale": "margin"}, "Margins"),
        ({"target_rate": 0.1, "scores": [0.0, 1.0]}, "0 or 1"),
        ({"calibrator": to.Calibrator(), "negatives_kept": 0.1}, "not fitted"),
    ],
)
def test_bad_input_is_refused(options, reason):
    with pytest.raises(to.InputError, match=reason):
        to.correct_base_rate(**options)
