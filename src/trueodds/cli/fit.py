"""`trueodds fit`."""

from dataclasses import replace
from typing import Any

import click

import trueodds
from trueodds.cli import options
from trueodds.cli.messages import notice, working


@click.command("fit")
@options.rows
@options.classes
@click.option("-o", "--output", type=options.OUTPUT_FILE, required=True, help="The file to save.")
@click.option(
    "--method",
    "methods",
    metavar="NAME",
    multiple=True,
    help="Try only these, and keep their winner: auto, sigmoid, logistic, isotonic, temperature, "
    "beta, venn_abers; for multiclass also vector and matrix. Repeat it for several.",
)
@options.column("--by", "Fit a map per subgroup, each shrunk toward the pooled one.")
@options.column("--cluster", "Keep the rows that share this value in one fold.")
@options.column("--time", "Order the folds by this date or number, and always fit on the past.")
@options.date_format
@click.option("--folds", "--cv", "folds", default=5, show_default=True, help="Held-out folds.")
@click.option(
    "--metric",
    type=click.Choice(["brier", "log_loss"]),
    default="brier",
    show_default=True,
    help="The proper score that picks the winner.",
)
@options.results
def command(
    output: str,
    methods: tuple[str, ...],
    by: str | None,
    cluster: str | None,
    time: str | None,
    folds: int,
    metric: str,
    as_json: bool,
    html: str | None,
    detail: bool,
    **rows: Any,
) -> None:
    """Compare calibration methods on held-out folds of FILE, and save the best.

    It keeps auto unless another method beats it beyond noise. FILE must hold rows that the model
    was not trained on.
    """
    from trueodds.cli.loading import key, load
    from trueodds.cli.output import present, protect
    from trueodds.inputs.files.table import Field

    protect([rows["file"]], [output, html])
    order = None if time is None else Field(time, "order", "refuse")
    data = load({"by": key(by), "groups": key(cluster), "time": order}, **rows)
    names = [name.strip() for listed in methods for name in listed.split(",")] or None
    settings: dict[str, Any] = {"methods": names, "cv": folds, "metric": metric}
    if data.is_large and cluster is None and time is None:
        source: list[Any] = [data.tally()]
    else:
        source = [data.arrays["label"], data.arrays["score"]]
        settings |= {role: data.arrays.get(role) for role in ("by", "groups", "time")}
        settings |= data.keywords | {"classes": data.class_names()}
    with working("Comparing methods on held-out folds"):
        result = trueodds.compare(*source, **settings)
    columns = tuple(data.class_columns() or ()) or None
    trueodds.Calibrator.of(replace(result.calibrator.fitted, columns=columns)).save(output)
    present(replace(result, n_missing=data.table.n_missing), as_json, html, detail)
    notice(f"Saved the {result.best} calibrator to {output}.")
