"""`trueodds monitor`, `decide` and `rebase`."""

import numpy as np
import pandas as pd
import pytest
from samples import simulate
from scipy.special import expit, logit

import trueodds as to
from trueodds.cli import loading


@pytest.fixture(autouse=True)
def log(run):
    """Twelve weeks, of which the last four have drifted."""
    labels, scores = np.hstack([simulate(8_000), simulate(4_000, shift=1, seed=1)])
    times = (
        np.datetime64("2024-01-01T00:00:00")
        + np.arange(12_000) * np.timedelta64(604_800, "s") // 1_000
    )
    frame = pd.DataFrame({"score": scores, "label": labels, "time": times, "n": 1 + (scores < 0.1)})
    frame.to_csv("log.csv", index=False)
    return frame


def test_cron_runs_end_as_one_run_would(run_json, log):
    log[:4_500].to_csv("early.csv", index=False)
    early = run_json("monitor early.csv --state s.json")
    assert (early["alarm"], early["n_rows"]) == (False, 4_000)
    at_once = run_json("monitor log.csv", status=1)
    for _ in range(2):
        assert run_json("monitor log.csv --state s.json", status=1) == at_once
    assert at_once["drift"]["onset"] == "2024-02-26"


def test_a_saved_setting_may_be_repeated_but_not_changed(run):
    run("monitor log.csv --state s.json --maturity 14d --tolerance 0.02 --since 2024-01-08", 1)
    run("monitor log.csv --state s.json --maturity 2w --every week --since 2024-01-08", 1)
    assert "fixed before" in run("monitor log.csv --state s.json --tolerance 0.5", 2).stderr


@pytest.mark.parametrize(
    "options",
    ["--counts n", "--weight n --as-of 2025", "--calibrator cal.json --every day"],
)
def test_a_large_file_is_watched_in_the_engine_to_the_same_end(run_json, log, monkeypatch, options):
    to.correct_base_rate(negatives_kept=0.9).save("cal.json")
    log.loc[10_900:, "label"] = log.loc[5, "score"] = log.loc[6, "time"] = None
    log.to_parquet("log.parquet")
    line = f"monitor log.parquet {options} --tolerance 0.03"
    loaded = run_json(line, status=1)
    monkeypatch.setattr(loading, "LOADED_ROWS", 10)
    tallied = run_json(line, status=1)
    for key in ("n_rows", "n_pending", "n_missing", "waiting"):
        assert tallied[key] == loaded[key]
    assert loaded["n_missing"] == 2
    for ours, theirs in zip(tallied["periods"], loaded["periods"], strict=True):
        assert ours["name"] == theirs["name"]
        assert ours["mean_scores"] == pytest.approx(theirs["mean_scores"])


@pytest.mark.parametrize("every", ["hour", "month", "quarter", "year"])
def test_the_engine_cuts_periods_where_python_does(run_json, log, monkeypatch, every):
    log[:8_000:100].to_csv("few.csv", index=False)
    monkeypatch.setattr(loading, "LOADED_ROWS", 10)
    found = run_json(f"monitor few.csv --every {every} --as-of 2025")["periods"]
    few = log[:8_000:100]
    monitor = to.Monitor(every=every).update(few.label, few.score, period=few.time, as_of="2025")
    assert [(p["name"], p["n_rows"]) for p in found] == [
        (p.name, p.n_rows) for p in monitor.periods
    ]


def test_the_refit_replaces_the_calibrator_that_was_watched(run, run_json, log):
    log.assign(score=logit(log.score) + np.log(10)).to_csv("raw.csv", index=False)
    run("rebase --negatives-kept 0.1 --scale logit -o cal.json")
    line = "monitor raw.csv --calibrator cal.json --refit new.json --html r.html"
    assert run_json(line, status=1)["refit_gain"]["low"] > 0
    assert to.load("new.json").predict(np.log(10)) == pytest.approx(expit(1), abs=0.04)


def test_day_and_month_are_never_guessed(run, run_json, log):
    log[:1_500].assign(time=log.time.dt.strftime("%d/%m/%Y")).to_csv("eu.csv", index=False)
    assert "--date-format" in run("monitor eu.csv", 2).stderr
    assert run_json("monitor eu.csv --date-format %d/%m/%Y")["n_rows"] == 1_000


def test_decide_equals_python(run, run_json, log, monkeypatch):
    log.to_parquet("log.parquet")
    found = run_json("decide log.parquet --review-cost 1 --miss-cost 3 --amount n -o cal.json")
    expected = to.decide(log.label, log.score, review_cost=1, miss_cost=3, amounts=log.n)
    assert found == expected.to_dict()
    assert to.load("cal.json").predict(0.3) == expected.calibrator.predict(0.3)
    monkeypatch.setattr(loading, "LOADED_ROWS", 10)
    assert "cannot help" in run("decide log.csv --capacity 0.1 --weight n").stdout
    assert "--review-cost" in run("decide log.csv --review-cost -1", 2).stderr


def test_rebase_follows_a_calibrator_and_leaves_it_alone(run, log):
    to.Calibrator().fit(log.score, log.label).save("cal.json")
    log[["score", "n"]].to_csv("new.csv", index=False)
    run("rebase cal.json --target-rate 0.05 --scores new.csv --counts n -o low.json")
    mean = np.average(to.load("low.json").predict(log.score), weights=log.n)
    assert mean == pytest.approx(0.05)
    assert "is an input" in run("rebase cal.json --negatives-kept 0.1 -o cal.json", 2).stderr
    assert "--source-rate" in run("rebase --target-rate 0.1 -o x.json", 2).stderr
