"""Short runs of benchmarks/monitoring.py. Validity itself is checked exactly in test_betting."""

import numpy as np
import pytest
from monitoring import Scenario, delays, false_alarm_rate, late_labels_alarm


@pytest.mark.parametrize(
    "scenario", [Scenario(), Scenario(weights="10:1"), Scenario(10**6, error=0.5)]
)
def test_a_year_without_harmful_drift_is_quiet(scenario):
    assert false_alarm_rate(scenario, runs=20) <= 0.05


@pytest.mark.parametrize("options", [{"shown": "empty"}, {"shown": "absent", "maturity": 28}])
def test_late_labels_raise_no_alarm(options):
    assert not any(late_labels_alarm(seed, **options) for seed in range(4))


def test_the_same_late_labels_do_if_absent_rows_are_not_waited_for():
    assert late_labels_alarm(0, "absent")


@pytest.mark.parametrize(
    "scenario", [Scenario(shift=0.5), Scenario(shift=-0.5), Scenario(slope=0.6)]
)
def test_drift_after_forty_quiet_weeks_is_caught_within_four(scenario):
    found = delays(scenario, runs=9)
    assert len(found) == 9
    assert np.median(found) <= 4
