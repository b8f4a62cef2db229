"""Input beyond a stated limit is refused, and input at it is served, within 1 GB of memory."""

import json
import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's RLIMIT_DATA")

CAPPED = """
import json, pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
import numpy as np, polars as pl, trueodds as to

ids = np.arange(300_000)
p = np.random.default_rng(0).random(len(ids))
y = np.random.default_rng(1).random(len(ids)) < p
frame = pl.LazyFrame({"score": p, "label": y, "id": ids})

def file_of(text, size=None):
    with open("file.json", "w") as file:
        file.write(text)
        file.truncate(size)
    return "file.json"

outcomes = {}
for call in sys.argv[1:]:
    try:
        eval(call)
        outcomes[call] = "served"
    except Exception as error:
        outcomes[call] = f"{type(error).__name__}: {error}"
print(json.dumps(outcomes))
"""
REFUSED = {
    "to.audit(y, p, n_bins=10**9)": "1,000",
    "to.metrics.expected_calibration_error(y, p, 10**12)": "1,000",
    "to.tally(frame, n_bins=10**9)": "1,000",
    "to.audit(y, p, by=ids)": "10,000 groups",
    "to.Calibrator().fit(p, y, by=ids)": "10,000 groups",
    "to.tally(frame, by='id')": "10,000 groups",
    "to.audit(y, dict.fromkeys(range(10**4), p))": "100 score columns",
    "to.compare(y, p, cv=10**9)": "100",
    "to.Monitor().update(y, p, period=ids)": "10,000",
    "to.Monitor(every='hour').update(y, p, period=ids.astype('M8[h]'))": "10,000",
    "to.Calibrator(scale='logit').fit(np.zeros((2, 2 * 10**6), 'f2'), [0, 1])": "1,000,000 classes",
    "to.load(file_of('{', size=2**33))": "over 67,108,864 bytes",
    "to.Monitor.load(file_of('{', size=2**33))": "over 67,108,864 bytes",
    "to.load(file_of('[' + '[],' * 20_000_000 + '[]]'))": "1,000,000 lists",
    "to.load(file_of('[' * 500_000))": "nested",
}
SERVED = [
    "to.audit(y, p, n_bins=1000, strategy='quantile')",
    "to.audit(y, p, counts=np.full(len(y), 10**12))",
    "to.audit(y, p, cluster=ids * 10**12)",
    "to.tally(frame.with_columns(pl.col('id') % 10_000), by='id')",
    "to.compare(y[:50_000], p[:50_000], 'logistic', cv=100)",
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    # Every thread reserves memory of its own, which would make the cap depend on the cores.
    one_thread = dict.fromkeys(["OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")
    printed = subprocess.check_output(
        [sys.executable, "-c", CAPPED, *REFUSED, *SERVED],
        cwd=tmp_path_factory.mktemp("limits"),
        env=os.environ | one_thread,
    )
    return json.loads(printed)


@pytest.mark.parametrize("call", REFUSED)
def test_beyond_a_limit_input_is_refused(outcomes, call):
    assert outcomes[call].startswith("InputError")
    assert REFUSED[call] in outcomes[call]


@pytest.mark.parametrize("call", SERVED)
def test_at_a_limit_input_is_served(outcomes, call):
    assert outcomes[call] == "served"
