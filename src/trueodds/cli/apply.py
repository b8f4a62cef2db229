"""`trueodds apply`."""

import json
from typing import Any

import click

import trueodds
from trueodds.cli import options
from trueodds.cli.messages import notice


@click.command("apply")
@click.argument("calibrator", type=options.INPUT_FILE)
@click.argument("file")
@options.score
@click.option(
    "-o",
    "--output",
    type=options.OUTPUT_FILE,
    required=True,
    help="The file to write: .csv, .tsv, .gz, .parquet, .jsonl, or - for standard output.",
)
@click.option("--column", default="calibrated", show_default=True, help="The new column's name.")
@options.column("--by", "The groups, for a calibrator fitted with --by.")
@options.scale
@options.reading
@click.option("--json", "as_json", is_flag=True, help="Print the counts of rows as JSON.")
def command(calibrator: str, scale: str | None, as_json: bool, **arguments: Any) -> None:
    """Copy FILE with a column of CALIBRATOR's probabilities added.

    Every row and column is kept as it is. A row with no score gets an empty cell.
    """
    from trueodds.cli.calibrating import calibrate_file
    from trueodds.cli.loading import fitted_scale
    from trueodds.cli.output import protect

    output = arguments["output"]
    if output == "-" and as_json:
        raise click.UsageError("--json and -o - cannot share standard output.")
    protect([calibrator, arguments["file"]], [None if output == "-" else output])
    saved = trueodds.load(calibrator)
    fitted_scale(saved, scale)
    counts = calibrate_file(saved, **arguments)
    for line in counts.sentences("standard output" if output == "-" else output):
        notice(line)
    if as_json:
        click.echo(json.dumps(vars(counts)))
