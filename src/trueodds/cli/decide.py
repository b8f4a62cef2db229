"""`trueodds decide`."""

from typing import Any

import click

import trueodds
from trueodds.cli import options
from trueodds.cli.messages import notice, working

_SETTINGS = ("review_cost", "miss_cost", "false_alarm_cost", "capacity", "method")


@click.command("decide")
@options.rows
@click.option("--review-cost", type=float, help="Paid for each row acted on.")
@click.option(
    "--miss-cost",
    default=1.0,
    show_default=True,
    help="Paid for each positive left alone, times its --amount.",
)
@click.option(
    "--false-alarm-cost",
    type=float,
    help="Paid for each negative acted on.  [default: 0 with a review cost or a capacity, else 1]",
)
@options.column("--amount", "What is at stake in each row.")
@click.option("--capacity", type=float, help="The most to act on: a share, or a number of rows.")
@click.option("--method", default="auto", show_default=True, help="The calibration method.")
@click.option("-o", "--output", type=options.OUTPUT_FILE, help="Save the rule's calibrator here.")
@options.results
def command(
    amount: str | None,
    output: str | None,
    as_json: bool,
    html: str | None,
    detail: bool,
    **rows: Any,
) -> None:
    """Find the rule that costs least on FILE, and what calibration saves under it."""
    from dataclasses import replace

    from trueodds.cli.loading import load
    from trueodds.cli.output import present, protect
    from trueodds.inputs.files.table import Field

    protect([rows["file"]], [output, html])
    settings = {name: rows.pop(name) for name in _SETTINGS}
    data = load({"amounts": None if amount is None else Field(amount, "number", "refuse")}, **rows)
    if data.is_large and amount is None:
        result = trueodds.decide(data.tally(), **settings)
    else:
        arrays = data.arrays
        settings |= data.keywords | {"amounts": arrays.get("amounts")}
        with working("Pricing"):
            result = trueodds.decide(arrays["label"], arrays["score"], **settings)
        result = replace(result, n_missing=data.table.n_missing)
    if output is not None:
        result.calibrator.save(output)
        notice(f"Wrote {output}.")
    present(result, as_json, html, detail)
