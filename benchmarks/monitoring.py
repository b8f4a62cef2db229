"""The monitor's false alarms and delays, and the coverage of `decide`, by simulation.

    python benchmarks/monitoring.py [RUNS]

If probcal is installed, its monitor sees the same rows in the scenarios that fit in memory.
"""

import sys
import warnings
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtri

import trueodds as to
from trueodds.tallies.tally import Tally

WEEKS, QUIET_WEEKS, LONGEST_WAIT = 52, 40, 26
_QUANTILES = (np.arange(400) + 0.5) / 400


@dataclass(frozen=True)
class Scenario:
    """Weekly rows with Beta scores, whose true log-odds are slope * stated + shift."""

    rows: int = 2_000
    shift: float = 0.0
    slope: float = 1.0
    beta: tuple[float, float] = (0.5, 1.25)
    weights: str = "none"
    tolerance: float | None = None
    error: float = 0.0  # if given, a change of level that comes to this many tolerances

    def true_rate(self, scores):
        mean = self.beta[0] / sum(self.beta)
        moved = self.error * (mean / 10) * scores * (1 - scores) / self._mean_variance
        return expit(self.slope * logit(scores) + self.shift) + moved

    @property
    def _mean_variance(self):
        a, b = self.beta
        return a * b / (a + b) / (a + b + 1)

    def week(self, rng):
        """The arguments of one update. Large weeks are drawn as counts in 400 cells."""
        if self.rows > 50_000:
            scores = betaincinv(*self.beta, _QUANTILES)
            rows = rng.multinomial(self.rows, np.full(400, 1 / 400))
            positives = rng.binomial(rows, self.true_rate(scores))
            return (Tally(scores, scores, {"rows": np.stack([rows - positives, positives]) * 1.0}),)
        scores = rng.beta(*self.beta, self.rows).clip(1e-12, 1 - 1e-12)
        labels = (rng.random(self.rows) < self.true_rate(scores)).astype(int)
        if self.weights == "none":
            return labels, scores
        weights = {
            "10:1": lambda: np.where(labels, 1.0, 10.0),
            "100:1": lambda: np.where(labels, 1.0, 100.0),
            "by score": lambda: np.where(scores > 0.02, 1.0, 50.0),
            "uneven": lambda: (1 + rng.lognormal(0, 1.5, self.rows)) * np.where(labels, 1, 3),
        }[self.weights]()
        kept = rng.random(self.rows) * weights < 1
        return labels[kept], scores[kept], weights[kept]


class Ours:
    def __init__(self, tolerance):
        self.monitor = to.Monitor(tolerance=tolerance)

    def alarms(self, week, number):
        return self.monitor.update(*week, period=number).alarm


class Probcal:
    def __init__(self, tolerance):
        from probcal.monitor import CalibrationMonitor

        self.monitor = CalibrationMonitor()

    def alarms(self, week, number):
        with warnings.catch_warnings(action="ignore"):
            weights = week[2] if len(week) > 2 else None
            return self.monitor.update(*week[:2], sample_weight=weights, label=str(number)).alarm


def false_alarm_rate(scenario, runs, watcher=Ours):
    """The share of 52-week runs with an alarm."""
    alarms = 0
    for seed in range(runs):
        rng, watch = np.random.default_rng(seed), watcher(scenario.tolerance)
        alarms += any(watch.alarms(scenario.week(rng), number) for number in range(WEEKS))
    return alarms / runs


def delays(scenario, runs, watcher=Ours, quiet_weeks=QUIET_WEEKS):
    """The weeks of drift up to and including the alarm, in runs that were quiet before."""
    quiet, found = Scenario(scenario.rows, beta=scenario.beta, weights=scenario.weights), []
    for seed in range(runs):
        rng, watch = np.random.default_rng(seed), watcher(scenario.tolerance)
        if not any(watch.alarms(quiet.week(rng), number) for number in range(quiet_weeks)):
            weeks = range(1, LONGEST_WAIT + 1)
            caught = (n for n in weeks if watch.alarms(scenario.week(rng), quiet_weeks + n))
            found.append(next(caught, np.inf))
    return np.array(found)


def late_labels_alarm(seed, shown, maturity=0, rows=500):
    """A weekly run over the last 8 weeks. Positives take up to 3 days to be labelled, and
    negatives up to 28. Until then a label is `shown` as "empty", or its row is "absent".
    """
    rng = np.random.default_rng(seed)
    labels, scores = Scenario(rows * WEEKS).week(rng)
    days = np.sort(rng.integers(7 * WEEKS, size=len(labels)))
    known_on = days + rng.integers(np.where(labels, 3, 28) + 1)
    monitor = to.Monitor(every="week", maturity=maturity)
    for today in range(7, 7 * WEEKS + 1, 7):
        known = known_on < today
        seen = (days < today) & (days >= today - 56) & (known | (shown == "empty"))
        dates = np.datetime64("2024-01-01") + days[seen].astype("m8[D]")
        with warnings.catch_warnings(action="ignore", category=to.CalibrationWarning):
            monitor.update(np.where(known, labels, np.nan)[seen], scores[seen], period=dates)
    assert len(monitor.periods) > 40
    return monitor.alarm


def saving_coverage(runs, amounts=False, weights="none", shift=-1.0, rows=5_000):
    """How often `decide`'s interval holds what its calibrator truly saves on new rows."""
    scenario, covered = Scenario(rows, shift, weights=weights), 0
    new = betaincinv(*scenario.beta, (np.arange(2_000) + 0.5) / 2_000)[:, None]
    stakes = np.exp(ndtri(_QUANTILES[2::5])) if amounts else 1.0
    worth = 4 * stakes * scenario.true_rate(new) - 1  # of acting, at a review cost of 1
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        labels, scores, *weight = scenario.week(rng)
        options = {"amounts": rng.lognormal(size=len(labels))} if amounts else {}
        options["sample_weight"] = weight[0] if weight else None
        decision = to.decide(labels, scores, review_cost=1, miss_cost=4, **options)
        raw, calibrated = (4 * stakes * p > 1 for p in (new, decision.calibrator.predict(new)))
        true = np.mean(worth * calibrated - worth * raw)
        covered += decision.saving.low <= true <= decision.saving.high
    return covered / runs


RARE = (0.5, 49.5)
HARMLESS = {
    "Calibrated, 2,000 rows a week": Scenario(),
    "Negatives kept 1 in 10, with weights": Scenario(weights="10:1"),
    "Half the tolerance, 2,000 rows a week": Scenario(error=0.5),
    "Half the tolerance, a million rows a week": Scenario(10**6, error=0.5),
    "At the tolerance, a million rows a week": Scenario(10**6, error=1.0, tolerance=2 / 70),
    "Tolerance 0: calibrated": Scenario(tolerance=0),
    "Tolerance 0: negatives kept 1 in 10": Scenario(weights="10:1", tolerance=0),
    "Tolerance 0: the same, 1% positives, 200 rows": Scenario(
        200, beta=RARE, weights="10:1", tolerance=0
    ),
    "Tolerance 0: low scores kept 1 in 50": Scenario(
        5_000, beta=RARE, weights="by score", tolerance=0
    ),
    "Tolerance 0: heavy-tailed weights": Scenario(weights="uneven", tolerance=0),
}
LATE = {
    "Late labels, empty until known": {"shown": "empty"},
    "Late labels, rows absent until known, `maturity=28`": {"shown": "absent", "maturity": 28},
    "The same without `maturity`": {"shown": "absent"},
}
DRIFTS = {
    "Shift of +0.5 in log-odds": Scenario(shift=0.5),
    "Shift of -0.5": Scenario(shift=-0.5),
    "Slope of 0.6": Scenario(slope=0.6),
    "Slope of 1.6": Scenario(slope=1.6),
    "Shift of +0.5, negatives kept 1 in 10": Scenario(shift=0.5, weights="10:1"),
    "Shift of +0.5, 1% positives, 20,000 rows a week": Scenario(20_000, shift=0.5, beta=RARE),
    "1.2 tolerances, a million rows a week": Scenario(10**6, error=1.2),
}
DECISIONS = {
    "Equal amounts": {},
    "Log-normal amounts": {"amounts": True},
    "Negatives kept 1 in 10": {"weights": "10:1"},
    "Nearly calibrated (shift of -0.2)": {"shift": -0.2},
    "Calibrated, with amounts": {"shift": 0.0, "amounts": True},
}


def main(runs):
    peer_runs = runs // 10 if find_spec("probcal") else 0

    def peer(measure, scenario):
        comparable = peer_runs and scenario.rows <= 2_000 and scenario.tolerance is None
        return measure(scenario, peer_runs, Probcal) if comparable else None

    def rate(share):
        return "" if share is None else f"{share:.1%}"

    def weeks(found):
        if found is None or not len(found):  # no run stayed quiet until the drift
            return ""
        ends = np.quantile(found, [0.5, 0.9], method="higher")
        return "{} ({})".format(*(f"{n:.0f}" if n < np.inf else f">{LONGEST_WAIT}" for n in ends))

    print("| No harmful drift | trueodds | probcal |\n|---|--:|--:|")
    for name, scenario in HARMLESS.items():
        ours, theirs = false_alarm_rate(scenario, runs), peer(false_alarm_rate, scenario)
        print(f"| {name} | {rate(ours)} | {rate(theirs)} |", flush=True)
    for name, options in LATE.items():
        share = np.mean([late_labels_alarm(seed, **options) for seed in range(runs)])
        print(f"| {name} | {rate(share)} | |", flush=True)
    print("\n| Drift after 40 quiet weeks | trueodds | probcal |\n|---|--:|--:|")
    for name, scenario in DRIFTS.items():
        ours, theirs = delays(scenario, runs), peer(delays, scenario)
        print(f"| {name} | {weeks(ours)} | {weeks(theirs)} |", flush=True)
    after_ten_years = delays(Scenario(shift=0.5), runs // 5, quiet_weeks=520)
    print(f"| Shift of +0.5, after 520 quiet weeks instead | {weeks(after_ten_years)} | |")
    print("\n| Saving from `decide` | Interval covers |\n|---|--:|")
    for name, options in DECISIONS.items():
        print(f"| {name} | {rate(saving_coverage(runs, **options))} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
