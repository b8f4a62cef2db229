"""The one error and the two warnings that trueodds raises."""

import sys
import warnings
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice


class InputError(ValueError):
    """Input that cannot be used. The message gives the rule, the evidence and the fix."""


class CalibrationWarning(UserWarning):
    """The result is right for the input, but the input is probably not what was meant."""


class LeakWarning(CalibrationWarning):
    """Rows seem to have been used both to fit something and to judge it."""


def warn(message: str, category: type[Warning] = CalibrationWarning) -> None:
    """Warn, pointing at the user's own line however deep the call is."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("trueodds"):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, for a message."""
    shown = [repr(value)[:60] for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value outside `choices`, naming them and the nearest."""
    if isinstance(value, str) and value in choices:
        return
    nearest = get_close_matches(str(value), list(choices), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"{name} must be one of {listing(choices, 40)}, not {value!r}.{hint}")
