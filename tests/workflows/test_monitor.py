import json
from datetime import timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from samples import cells, simulate
from scipy.special import expit, logit

import trueodds as to

MONDAY = np.datetime64("2024-01-01")
DAY = np.timedelta64(1, "D")
SAVED = Path(__file__).parents[1] / "saved" / "monitor-v1.json"


def dated(weeks=8, rows=700, **drift):
    labels, scores = simulate(weeks * rows, **drift)
    return labels.astype(float), scores, MONDAY + np.arange(weeks * rows) * 7 * DAY // rows


def fed(monitor, rows, which=slice(None), **options):
    labels, scores, days = rows
    return monitor.update(labels[which], scores[which], period=days[which], **options)


def counted(monitor):
    return [(period.name, period.n_rows) for period in monitor.periods]


def reasons(monitor):
    return [period.reason for period in monitor.waiting]


def drifted(quiet=20, weeks=4, scale="probability", **drift):
    monitor = to.Monitor(scale=scale)
    for week in range(quiet + weeks):
        labels, scores = simulate(2_000, seed=week, **(drift if week >= quiet else {}))
        monitor.update(labels, logit(scores) if scale == "logit" else scores, period=week)
    return monitor


@pytest.mark.parametrize(("drift", "kind"), [({"shift": 0.5}, "level"), ({"slope": 1.8}, "slope")])
def test_an_alarm_names_the_drift_and_its_onset(drift, kind):
    found = drifted(**drift).drift
    assert (found.kind, found.onset, found.n_rows) == (kind, "20", 8_000)


def test_errors_that_alternate_between_a_few_scores_are_seen():
    rows = cells(*[(s / 20, (s + 2 * (-1) ** s) * 50, 1_000) for s in range(4, 16)])
    assert to.Monitor().update(*rows).drift.kind == "shape"


def test_a_harmless_error_is_not_mistaken_for_the_onset():
    monitor = to.Monitor(tolerance=0.02)
    for week in range(31):
        positives = 310_000 if week < 30 else 340_000
        monitor.update([1, 0], [0.3, 0.3], counts=[positives, 10**6 - positives], period=week)
    assert monitor.alarm_at == monitor.drift.onset == "30"


def test_the_onset_is_never_after_the_alarm():
    monitor = to.Monitor(tolerance=0.02)
    for week, positives in enumerate([300_000, 325_000, 450_000, 450_000]):
        monitor.update([1, 0], [0.3, 0.3], counts=[positives, 10**6 - positives], period=week)
    assert monitor.alarm_at == monitor.drift.onset == "1"


def test_an_alarm_outlasts_its_drift_and_still_describes_it():
    monitor = drifted(quiet=3, weeks=3, shift=0.6)
    for week in range(6, 40):
        monitor.update(*simulate(2_000, seed=week), period=week)
    assert monitor.alarm
    assert (monitor.drift.onset, monitor.drift.until) == ("3", "5")
    assert "passed" in str(monitor)
    assert monitor.refit().n_rows == 37 * 2_000


def test_positives_that_stop_coming_raise_an_alarm_also_when_down_sampled():
    monitor = to.Monitor().update([1, 0], [0.01, 0.01], [1, 100], counts=[100, 99])
    assert not monitor.alarm
    for _ in range(40):
        monitor.update([0], [0.01], [100], counts=[100])
    assert monitor.alarm


@pytest.mark.parametrize("scale", ["probability", "logit"])
def test_the_refit_mends_the_drift_from_a_saved_state(tmp_path, scale):
    drifted(shift=0.5, slope=0.7, scale=scale).save(tmp_path / "state.json")
    refit = to.Monitor.load(tmp_path / "state.json").refit()
    scores = simulate(5_000, seed=99)[1]
    true = expit(0.7 * logit(scores) + 0.5)
    mended = refit.calibrator.predict(logit(scores) if scale == "logit" else scores)
    assert np.abs(mended - true).mean() < 0.015
    assert refit.gain.low < np.mean((scores - true) ** 2) < refit.gain.high


def test_the_default_tolerance_is_the_audits_and_stays_fixed():
    rows = cells((0.02, 20, 1_000), (0.06, 60, 1_000))
    monitor = to.Monitor().update(*rows).update(*simulate(500))
    assert monitor.tolerance == pytest.approx(to.audit(*rows).tolerance) == pytest.approx(0.004)


def test_counts_weight_scale_and_tallies_agree_with_rows():
    labels, scores = simulate(100, shift=1)
    rows = to.Monitor().update(labels.repeat(3), scores.repeat(3)).evidence
    assert to.Monitor().update(labels, scores, counts=[3] * 100).evidence == pytest.approx(rows)
    weights = np.where(labels, 1.0, 4.0)
    light, heavy = (to.Monitor().update(labels, scores, weights * k) for k in (1e-3, 1e3))
    assert light.evidence == pytest.approx(heavy.evidence)
    frame = pd.DataFrame({"label": labels.repeat(3), "score": scores.repeat(3)})
    assert to.Monitor().update(to.tally(frame)).evidence == pytest.approx(rows, rel=0.05)


def test_a_grouped_tally_is_cut_into_periods_and_keeps_its_pending_labels():
    labels, scores, days = dated()
    labels[2_200:2_400:2] = np.nan
    frame = pd.DataFrame({"label": labels, "score": scores, "day": days})
    monitor = to.Monitor(every="week").update(to.tally(duckdb.from_df(frame), by="day"))
    from_rows = fed(to.Monitor(every="week"), (labels, scores, days))
    assert counted(monitor) == counted(from_rows)
    assert reasons(monitor) == reasons(from_rows) == ["pending", *["behind"] * 3, "open"]


def test_named_periods_count_in_natural_order():
    monitor = to.Monitor().update(*simulate(6), period=["w10", "w9", "w1"] * 2)
    assert counted(monitor) == [("w1", 2), ("w9", 2), ("w10", 2)]


@pytest.mark.parametrize("period", ["a", None])
@pytest.mark.filterwarnings("error")
def test_feeding_a_period_twice_changes_nothing(period):
    labels, scores = simulate(500)
    monitor = to.Monitor().update(labels, scores, period=period)
    before = monitor.to_dict()
    assert monitor.update(labels[::-1], scores[::-1], period=period).to_dict() == before


def test_a_period_that_comes_again_with_other_rows_is_reported():
    labels, scores = simulate(500)
    monitor = to.Monitor().update(labels, scores, period="a")
    before = monitor.evidence
    with pytest.warns(to.CalibrationWarning, match="already counted"):
        monitor.update(np.roll(labels, 1), scores, period="a")
    assert (monitor.revised, monitor.evidence) == (("a",), before)


@pytest.mark.parametrize("window", [100, 1], ids=["growing file", "daily files"])
@pytest.mark.filterwarnings("error")
def test_daily_runs_count_whole_weeks_once(tmp_path, window):
    rows = dated(weeks=3)
    to.Monitor(every="week").save(state := tmp_path / "state.json")
    for today in (MONDAY + np.arange(21) * DAY).repeat(2)[:: 1 if window > 1 else 2]:
        recent = (rows[2] <= today) & (rows[2] > today - window * DAY)
        fed(to.Monitor.load(state), rows, recent).save(state)
    monitor, at_once = to.Monitor.load(state), fed(to.Monitor(every="week"), rows)
    assert counted(monitor) == counted(at_once) == [("2024-01-01", 700), ("2024-01-08", 700)]
    assert monitor.waiting == at_once.waiting
    assert monitor.evidence == pytest.approx(at_once.evidence, rel=0.02)


def test_a_retried_day_is_not_added_twice_and_a_partial_overlap_is_refused():
    rows, monitor = dated(), to.Monitor(every="week")
    for part in [slice(0, 100), slice(100, 200), slice(100, 200)]:
        fed(monitor, rows, part)
    assert monitor.waiting[0].n_rows == 200
    with pytest.raises(to.InputError, match="partly overlap"):
        fed(monitor, rows, slice(100, 300))


def test_weekly_files_pass_over_a_half_labelled_week_until_it_comes_again():
    labels, scores, days = rows = dated(4)
    late = labels.copy()
    late[5] = late[700:1_400:2] = np.nan
    monitor = to.Monitor(every="week")
    for start in range(0, 2_800, 700):
        fed(monitor, (late, scores, days), slice(start, start + 700))
    assert counted(monitor) == [("2024-01-01", 699), ("2024-01-15", 700)]
    assert reasons(monitor) == ["pending", "open"]
    fed(monitor, rows, slice(700, 1_400), as_of="2024-01-28")
    assert (counted(monitor)[-1], reasons(monitor)) == (("2024-01-08", 700), ["open"])


def test_as_of_closes_the_last_period_and_since_skips_the_first():
    monitor = fed(to.Monitor(every="week", since="2024-01-10"), dated(4), as_of="2024-01-29")
    assert counted(monitor) == [("2024-01-15", 700), ("2024-01-22", 700)]


@pytest.mark.parametrize("maturity", [14, "14", "2w", "336 hours", timedelta(days=14)])
def test_young_periods_wait(maturity):
    monitor = fed(to.Monitor(every="week", maturity=maturity), dated())
    assert reasons(monitor) == ["immature", "immature", "open"]


@pytest.mark.parametrize(
    ("every", "name"),
    [
        ("hour", "2023-08-13T17"),
        ("day", "2023-08-13"),
        ("week", "2023-08-07"),
        ("month", "2023-08"),
        ("quarter", "2023-07"),
        ("year", "2023"),
    ],
)
def test_periods_are_named_by_their_start_in_utc(every, name):
    times = pd.Series(pd.to_datetime(["2023-08-13 19:30+02:00"]))
    assert to.Monitor(every=every).update([1], [0.5], period=times).waiting[0].name == name


@pytest.mark.filterwarnings("error")
def test_pending_labels_wait_and_then_count_as_if_never_late():
    labels, scores, days = rows = dated()
    late = np.where((days >= MONDAY + 35 * DAY) & (labels == 0), np.nan, labels)
    monitor = fed(to.Monitor(every="week"), (late, scores, days))
    assert (len(monitor.periods), monitor.n_pending) == (5, np.isnan(late).sum())
    assert fed(monitor, rows).to_dict() == fed(to.Monitor(every="week"), rows).to_dict()


def test_a_few_labels_that_never_come_do_not_stall_the_monitor():
    labels, scores, days = dated(shift=1)
    labels[::100] = np.nan
    monitor = fed(to.Monitor(every="week"), (labels, scores, days))
    assert monitor.alarm
    assert [period.n_pending for period in monitor.periods] == [7] * 4


def test_giving_up_labels_raises_no_alarm_even_if_all_were_negative():
    monitor = to.Monitor(tolerance=0.01, every="week", maturity=1)
    counts = [909_000, 81_500, 9_500]  # within the tolerance, but not without the last
    monitor.update([1, 0, None], [0.9] * 3, period=MONDAY, counts=counts, as_of="2025")
    assert (len(monitor.periods), monitor.alarm) == (1, False)


def test_drop_pending_counts_what_is_labelled():
    labels = ["yes", "", "no", None]
    assert counted(to.Monitor().update(labels, [0.5] * 4)) == []
    assert counted(to.Monitor(drop_pending=True).update(labels, [0.5] * 4)) == [("1", 2)]


def test_a_period_of_one_class_is_read_like_the_periods_before_it():
    monitor = to.Monitor().update([1, 2], [0.4, 0.6]).update([1, 1], [0.4, 0.6])
    assert monitor.periods[1].observed[0] == 0


def test_the_state_does_not_grow_with_the_rows(tmp_path):
    for rows in (500, 60_000):
        fed(to.Monitor(every="week"), dated(14, rows // 2)).save(tmp_path / f"{rows}.json")
    small, large = ((tmp_path / f"{rows}.json").stat().st_size for rows in (500, 60_000))
    assert large < min(1.4 * small, 50_000)


def test_a_version_1_state_goes_on_as_the_monitor_that_wrote_it():
    """The file is `fed(Monitor(every="week"), dated(3, 70, shift=1))`, saved."""
    monitor = to.Monitor.load(SAVED)
    assert counted(monitor) == [("2024-01-01", 70), ("2024-01-08", 70)]
    fresh = fed(to.Monitor(every="week"), dated(3, 70, shift=1))
    for each in (monitor, fresh):
        each.update(*simulate(70, shift=1), period="2024-01-22", as_of="2024-02")
    assert len(monitor.periods) == 4
    assert monitor.evidence == pytest.approx(fresh.evidence)


@pytest.mark.parametrize(
    ("entry", "value", "reason"),
    [
        ("version", 2, "Upgrade"),
        ("format", "trueodds-calibrator", "not a monitor file"),
        ("log_wealth", [0.0], "log_wealth"),
        ("tolerance", None, "tolerance"),
        ("alarm_at", "never", "alarm"),
        ("stretches", [], "stretches"),
        ("stretches", [{"start": 0, "sketch": {"rows": [1], "probability": [1]}}], "outcomes"),
    ],
)
def test_a_damaged_state_is_refused(tmp_path, entry, value, reason):
    (path := tmp_path / "s.json").write_text(
        json.dumps(json.loads(SAVED.read_text()) | {entry: value})
    )
    with pytest.raises(to.InputError, match=reason):
        to.Monitor.load(path)


@pytest.mark.parametrize(
    ("settings", "period", "reason"),
    [
        ({"alpha": 5}, None, "alpha"),
        ({"tolerance": float("nan")}, None, "tolerance"),
        ({"scale": "margin"}, None, "Margins"),
        ({"maturity": "30d"}, None, "need dates"),
        ({"every": "week", "maturity": "1m"}, None, "length of time"),
        ({"every": "week"}, None, "be dates"),
        ({"every": "week"}, [1, 2], "holds numbers"),
        ({"every": "week"}, ["01/02/2024", "03/02/2024"], "year first"),
        ({"every": "week"}, ["20240102", "20240103"], "be dates"),
        ({}, ["a", None], "must not be missing"),
    ],
)
def test_bad_input_is_refused(settings, period, reason):
    with pytest.raises(to.InputError, match=reason):
        to.Monitor(**settings).update([0, 1], [0.2, 0.7], period=period)


def test_certain_scores_and_draws_are_watched():
    monitor = to.Monitor().update([0, 1, 0.5], [0, 1, 0.5]).update([0] * 99, [1.0] * 99)
    assert monitor.alarm_at == "2"
    json.dumps(monitor.to_dict(), allow_nan=False)


def test_names_stay_text_in_the_report_and_each_picture_draws():
    monitor = to.Monitor().update(*simulate(900, shift=2), period="<b>$x$")
    assert "<b>$x$" not in monitor.to_html()
    for kind in ("evidence", "level", "slope"):
        assert monitor.plot(Figure().add_subplot(), kind=kind).lines
    assert "No period is counted" in str(to.Monitor())


def test_published_forecasts(data_dir):
    def watch(file, score, label, **settings):
        games = pd.read_csv(data_dir / "published" / file)
        return to.Monitor(**settings).update(games[label], games[score], period=games.date)

    assert not watch("mlb_games.csv", "prob1", "prob1_outcome", every="week").alarm
    assert not watch("nfl_elo.csv", "elo_prob1", "result1", every="year").alarm
    strict = watch("nfl_elo.csv", "elo_prob1", "result1", every="year", tolerance=0.01)
    assert (strict.drift.onset, strict.alarm_at) == ("1920", "1925")


def test_batches_of_one_day_add_up_once():
    monitor = to.Monitor(every="week")
    feeds = [(0, 500, 0), (1, 50, 0), (2, 500, 4), (3, 900, 0), (4, 500, 2), (1, 50, 0), (5, 1, 7)]
    for seed, n_rows, day in feeds:
        monitor.update(*simulate(n_rows, seed=seed), period=MONDAY + day * DAY)
    assert counted(monitor) == [("2024-01-01", 2_450)]


def test_a_file_that_grows_within_one_day_replaces_its_earlier_copy():
    labels, scores = simulate(900)
    monitor = to.Monitor(every="week")
    for stop in (300, 900):
        monitor.update(labels[:stop], scores[:stop], period=MONDAY)
    assert monitor.waiting[0].n_rows == 900


@pytest.mark.parametrize("named", [False, True])
def test_one_empty_label_a_batch_does_not_switch_the_monitor_off(named):
    monitor = to.Monitor()
    for week in range(6):
        labels, scores = simulate(2_000, shift=1, seed=week)
        monitor.update([None, *labels[1:]], scores, period=week if named else None)
    assert (monitor.alarm, monitor.n_rows, len(monitor.waiting)) == (True, 5 * 1_999, 1)


def test_unnamed_rows_that_come_again_with_their_labels_count_once():
    labels, scores = simulate(2_000)
    monitor = to.Monitor().update([None, *labels[1:]], scores).update(labels, scores)
    assert (counted(monitor), monitor.waiting) == ([("1", 2_000)], ())


def test_files_of_several_weeks_with_a_few_empty_labels_are_all_counted():
    labels, scores, days = dated(12)
    labels[::700] = np.nan
    monitor = to.Monitor(every="week")
    for start in range(0, 8_400, 2_800):
        fed(monitor, (labels, scores, days), slice(start, start + 2_800))
    assert len(monitor.periods) == 8


def test_a_backfill_does_not_pass_for_the_present():
    rows, monitor = dated(), to.Monitor(every="week")
    fed(monitor, rows, slice(2_800, None))
    with pytest.warns(to.CalibrationWarning, match="older than one already counted"):
        fed(monitor, rows, slice(2_800))
    assert (len(monitor.periods), reasons(monitor).count("late")) == (3, 4)


def test_one_mistyped_year_does_not_age_the_other_periods():
    labels, scores, days = dated()
    days[0] += 730 * DAY
    monitor = fed(to.Monitor(every="week", maturity=14), (labels, scores, days))
    assert reasons(monitor) == ["immature", "immature", "open", "open"]


@pytest.mark.parametrize("names", [["Q4 2023", "Q1 2024"], ["30/12/23", "13/01/24"]])
def test_named_periods_keep_their_order(names):
    monitor = to.Monitor().update(*simulate(200), period=np.repeat(names, 100))
    assert [period.name for period in monitor.periods] == names


def test_a_late_row_in_a_daily_file_erases_nothing():
    monitor = to.Monitor(every="week")
    for day in range(4):
        days = np.full(1_000, MONDAY + day * DAY)
        days[0] = MONDAY if day == 3 else days[0]
        monitor.update(*simulate(1_000, seed=day), period=days)
    assert monitor.waiting[0].n_rows == 4_000


def test_batches_of_one_day_with_capped_or_tied_scores():
    def second_batch(tie):
        monitor = to.Monitor(every="week")
        for seed, n_rows in enumerate([1_000, 1_200]):
            labels, scores = simulate(n_rows, seed=seed)
            monitor.update(labels, tie(scores), period=MONDAY)
        return monitor.waiting[0].n_rows

    assert second_batch(lambda scores: scores.clip(0.05, 0.7)) == 2_200
    with pytest.raises(to.InputError, match="cannot be told"):
        second_batch(lambda scores: scores.round(2))


def test_a_period_never_counts_with_some_of_its_days():
    rows, monitor = dated(4), to.Monitor(every="week", maturity=7)
    with pytest.warns(to.CalibrationWarning, match="came again in part"):  # noqa: PT031
        for today in range(10, 28):
            fed(monitor, rows, slice(100 * (today - 10), 100 * today))
    assert counted(monitor) == []
    assert counted(fed(monitor, rows)) == [("2024-01-01", 700), ("2024-01-08", 700)]


@pytest.mark.filterwarnings("ignore:Periods that were already counted")
def test_unnamed_rows_are_known_again_after_others():
    labels, scores = simulate(500)
    monitor = to.Monitor().update([None, *labels[1:]], scores).update(*simulate(600, seed=1))
    assert monitor.update(labels, scores).n_rows == 499 + 600


def test_an_old_period_with_no_labels_holds_up_no_others():
    labels, scores, days = dated()
    labels[0], days[0] = np.nan, MONDAY - DAY
    assert len(fed(to.Monitor(every="week"), (labels, scores, days)).periods) == 7
