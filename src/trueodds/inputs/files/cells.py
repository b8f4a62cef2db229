"""SQL that turns a cell, as people type it, into a number, a label or a key."""

import re
from collections.abc import Iterable

_NO_VALUE = r"na|n/a|#n/a|<na>|nan|-nan|null|\\n"
_SPACES = " \t\r\n\u00a0\u202f"


def is_integer(sql_type: str) -> bool:
    return sql_type.endswith(("INT", "INTEGER"))


def is_numeric(sql_type: str) -> bool:
    return is_integer(sql_type) or bool(re.fullmatch(r"FLOAT|DOUBLE|DECIMAL\(.*\)", sql_type))


def trimmed(text: str) -> str:
    return f"trim({text}, '{_SPACES}')"


def is_empty(key: str, numeric: bool = False) -> str:
    """Blank, or a usual word for no value. "None" and "-" might name a class, but no number."""
    words = _NO_VALUE + (r"|none|-|\." if numeric else "")
    # DuckDB makes a join of IN and of list_contains, and a join does not keep the rows' order.
    return f"coalesce(regexp_full_match({key}, '{words}', 'i'), true)"


def find_decimal_mark(sample: Iterable[str]) -> str | None:
    """The mark that most of the numbers show. One like 1,234 or 1.234 shows nothing."""
    votes = {".": 0, ",": 0}
    for cell in sample:
        found = re.fullmatch(r"[-+]?([\d.,\s]*)([.,])(\d+)(?:[eE][-+]?\d+)?\s?%?", cell.strip())
        if found and found[2] not in found[1]:
            might_group = re.fullmatch(r"[1-9]\d{0,2}", found[1]) and len(found[3]) == 3
            votes[found[2]] += not might_group
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def number(text: str, decimal: str | None, in_percent: bool = False) -> str:
    """A DOUBLE, or NULL. `85%` is 0.85, or 85 in a column that is `in_percent`."""
    bare = f"replace(rtrim({trimmed(text)}, '%{_SPACES}'), '−', '-')"
    # An exponent, unlike a division, gives the very double that 0.853 would.
    exponent = "''" if in_percent else f"if(contains({text}, '%'), 'e-2', '')"
    separators = {".": ",", ",": ".", None: ""}[decimal] + " \u00a0\u202f’"
    grouped = f"[-+]?[1-9]\\d{{0,2}}([{separators}]\\d{{3}})+([{decimal or '.'}]\\d*)?"
    ungrouped = f"regexp_replace({bare}, '[{separators}]', '', 'g')"
    tidy = f"if(regexp_full_match({bare}, '{grouped}'), {ungrouped}, {bare}) || {exponent}"
    # The second, slower reading runs only on the cells that fail the first.
    return f"coalesce({plain_number(text, decimal)}, {plain_number(tidy, decimal)})"


def plain_number(text: str, decimal: str | None) -> str:
    """A DOUBLE as a program writes it, or NULL."""
    if decimal == ",":  # a point then makes the cast fail
        text = f"replace(replace({text}, '.', '?'), ',', '.')"
    return f"try_cast({text} AS DOUBLE)"


def label_number(text: str) -> str:
    """A label that is a number, with either decimal mark, or NULL."""
    either = f"coalesce({plain_number(text, '.')}, {plain_number(text, ',')})"
    return f"if({text} >= 'A', NULL, {either})"  # a cast is slow to fail


def key(text: str) -> str:
    """One spelling for a name, the same as in Python: 7.0 is 7, but 007 stays. Blank is NULL."""
    tidy = f"regexp_replace(nfc_normalize({trimmed(text)}), '^(-?\\d+)\\.0$', '\\1')"
    is_tidy = f"regexp_full_match({text}, '[!-~]([ -~]*[!-~])?') AND NOT suffix({text}, '.0')"
    return f"if({is_tidy}, {text}, nullif({tidy}, ''))"
