from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import trueodds as to

NAMES = np.array(["dog", "cat", "fox"])  # not in sorted order


@pytest.fixture
def animals(write):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(600, 3))
    labels, scores = (logits + rng.gumbel(size=(600, 3))).argmax(axis=1), softmax(2 * logits, 1)
    write(**{f"p_{name}": column for name, column in zip(NAMES, scores.T)}, label=NAMES[labels])
    return labels, scores


def test_columns_are_matched_to_labels_by_name(run_json, animals):
    expected = to.audit(*animals).brier.value
    for columns in ("'p_*'", "p_fox,p_dog,p_cat", "p_dog,p_cat,p_fox --classes dog,cat,fox"):
        found = run_json(f"audit rows.csv --score {columns}")
        assert found["brier"]["value"] == pytest.approx(expected)


def test_a_calibrator_finds_its_columns_in_any_order(run, run_json, animals):
    run("fit rows.csv --score 'p_*' --method vector -o cal.json")
    shuffled = "rows.csv --score p_cat,p_fox,p_dog"
    run(f"apply cal.json {shuffled} -o out.csv")
    expected = to.load("cal.json").predict(animals[1])
    written = pl.read_csv("out.csv").select(f"calibrated_p_{name}" for name in NAMES)
    assert written.to_numpy().tolist() == expected.tolist()
    found = run_json(f"audit {shuffled} --calibrator cal.json")
    assert found["brier"]["value"] == pytest.approx(to.audit(animals[0], expected).brier.value)


def test_a_thousand_columns_fit_in_the_memory_budget(run_json, write):
    logits = np.random.default_rng(0).normal(size=(1_000, 20)).round(2)
    write(**{f"z{k}": column for k, column in enumerate(logits)}, label=range(20))
    assert run_json("audit rows.csv --score 'z*' --scale logit")["kind"] == "top-label"


def test_numpy_files(run, run_json, animals):
    labels, scores = animals
    np.savez("both.npz", probs=scores, y=labels)
    np.save("probs.npy", scores)
    np.save("y.npy", labels)
    for source in ("both.npz --score probs --label y", "probs.npy --label y.npy"):
        assert run_json(f"audit {source}")["ece"]["value"] == to.audit(*animals).ece.value
    run("fit probs.npy --label y.npy --method temperature -o cal.json")
    run("apply cal.json probs.npy -o out.npy")
    run("apply cal.json both.npz --score probs -o out.npz")
    expected = to.load("cal.json").predict(scores)
    assert np.array_equal(np.load("out.npy"), expected)
    with np.load("out.npz") as written:
        assert np.array_equal(written["calibrated"], expected)
        assert np.array_equal(written["y"], labels)
    run("fit probs.npy --label y.npy --method temperature -o y.npy", status=2)
    assert np.array_equal(np.load("y.npy"), labels)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_numpy_files_are_never_unpickled(run):
    np.savez("rows.npz", score=np.array([Trap()]), label=[1])
    assert "Python objects" in run("audit rows.npz", status=2).stderr
    assert not Path("unpickled").exists()
