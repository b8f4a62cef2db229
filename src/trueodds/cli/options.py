"""The options that commands share. Nothing heavy is imported here, to keep `--help` quick."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

Decorator = Callable[[Any], Any]
SCALES = ("probability", "percent", "logit", "margin")
INPUT_FILE = click.Path(exists=True, dir_okay=False)
OUTPUT_FILE = click.Path(dir_okay=False)


def together(*decorators: Decorator) -> Decorator:
    """Several options as one decorator."""
    return lambda function: reduce(lambda f, add: add(f), reversed(decorators), function)


def column(flag: str, help: str, **settings: Any) -> Decorator:
    """An option that names a column."""
    return click.option(flag, metavar="COL", help=help, show_default=True, **settings)


score = column(
    "--score",
    "The scores. For multiclass, one column per class: a,b,c or 'p_*'.",
    multiple=True,
    default=["score"],
)
scale = click.option(
    "--scale", type=click.Choice(SCALES), help="What the scores are.  [default: probability]"
)
reading = together(
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is unclear."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, if it is unclear."),
)
date_format = click.option(
    "--date-format", metavar="FORMAT", help="How dates are spelled: %d/%m/%Y, excel, unix, unix_ms."
)
classes = click.option(
    "--classes", metavar="A,B,C", help="Multiclass: each score column's label, if it is unclear."
)

# These are the arguments of `loading.load`.
rows = together(
    click.argument("file"),
    score,
    column("--label", "The outcomes.", default="label"),
    scale,
    click.option("--pos-label", metavar="LABEL", help="The label that the scores refer to."),
    column("--weight", "Sampling weights, such as 10 for negatives kept one in ten."),
    column("--counts", "How many times each row occurred."),
    click.option("--exact", is_flag=True, help="Load even a large file, rather than tally it."),
    reading,
)

# These are the arguments of `output.present`.
results = together(
    click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text."),
    click.option("--html", type=OUTPUT_FILE, help="Also write a self-contained report."),
    click.option("--detail", is_flag=True, help="Print every section of the report."),
)
