"""Awkward names, and audits of every kind that the views must show."""

AWKWARD_NAMES = [
    "<b>x</b>",
    "$a_b$",
    "[red]",
    "_leading underscore",
    "\x1b[2J",
    "東京都",
    r"\$\frac{$",
    "long" * 500,
]
