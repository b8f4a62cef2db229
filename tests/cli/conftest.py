import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner
from samples import simulate

import trueodds as to
from trueodds.cli.main import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0, stdin=None):
        result = CliRunner().invoke(main, shlex.split(line), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        assert "Unexpected" not in result.stderr
        return result

    return run


@pytest.fixture
def run_json(run):
    return lambda line, **options: json.loads(run(f"{line} --json", **options).stdout)


@pytest.fixture
def write(run):
    """Write columns as a CSV file."""

    def write(name="rows.csv", **columns):
        rows = [columns, *zip(*columns.values())]
        Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))

    return write


@pytest.fixture
def rows(write):
    """The labels and overconfident scores of rows.csv."""
    labels, scores = simulate(2_000, slope=0.5)
    write(score=scores, label=labels, site=["a", "b"] * 1_000)
    return labels, scores


@pytest.fixture
def calibrator(rows):
    """The calibrator in cal.json."""
    fitted = to.Calibrator("logistic").fit(rows[1], rows[0])
    fitted.save("cal.json")
    return fitted
