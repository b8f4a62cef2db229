"""The requested columns of a file, typed and checked."""

import csv
import gzip
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, NoReturn

import duckdb
import numpy as np

from trueodds.base.atomic import PathLike
from trueodds.base.errors import InputError, check_choice
from trueodds.base.types import AnyArray
from trueodds.inputs.files import cells, dates
from trueodds.inputs.files.database import identifier, literal
from trueodds.inputs.files.formats import Parquet, Source, Text, open_source
from trueodds.inputs.files.locate import find_columns

_SUMMARY_WORDS = r"\s*((grand |sub-?)?totals?|sum|average|mean):?\s*"
_SUMMARY_ROWS = 3


@dataclass(frozen=True)
class Field:
    """A column to read, and what an empty cell in it does to its row.

    A "percent" is a number in which 85% means 85, not 0.85. An "order" holds dates or numbers.
    With `several`, the name may be a list `a,b` or a glob `p_*`, and the columns come back as `role.0`, `role.1` and so on.
    """

    column: str
    kind: Literal["number", "percent", "label", "key", "date", "order"] = "number"
    if_empty: Literal["skip", "keep", "refuse"] = "skip"
    several: bool = False


def read_table(
    path: PathLike,
    fields: Mapping[str, Field],
    *,
    date_format: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
) -> "Table":
    """Read a file, a glob, a folder or "-". `fields` maps each role, such as "score", to a column.

    Numbers become DOUBLE, keys VARCHAR, dates TIMESTAMP, and labels numbers if they all are.
    `date_format` is a strptime pattern, "excel" or "unix".
    """
    if decimal is not None:
        check_choice("decimal", decimal, [".", ","])
    with reading(path):
        source = open_source(path, [field.column for field in fields.values()], sheet)
        return Table(source, fields, date_format, decimal)


@contextmanager
def reading(path: PathLike) -> Iterator[None]:
    """Turn the complaints of parsers into an InputError."""
    try:
        yield
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 10]
        raise InputError(
            f"{path} must be UTF-8 text, Parquet or a workbook, but holds {near!r}. "
            "Save it as 'CSV UTF-8'."
        ) from None
    except (
        *(duckdb.InvalidInputException, duckdb.IOException, duckdb.ConversionException),
        *(csv.Error, gzip.BadGzipFile, zlib.error, EOFError),
    ) as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


class Table:
    """Typed columns, named by role. Keep it alive while its relations are in use.

    Text is parsed once, into a table that spills to disk. Typed Parquet is read in place.
    """

    def __init__(
        self,
        source: Source,
        fields: Mapping[str, Field],
        date_format: str | None,
        decimal: str | None,
    ) -> None:
        self.source, self.database = source, source.database
        self.fields: dict[str, Field] = {}  # with the file's own spelling of each name
        self.index: dict[str, int] = {}
        for role, field in fields.items():
            self._add(role, field)
        numbers = [role for role in self.fields if self._is_text(role, "number", "percent")]
        sample = source.sample([self.index[role] for role in numbers[:20]]) if numbers else []
        self.decimal = decimal or cells.find_decimal_mark(sample)
        self.values = {role: identifier(role) for role in self.fields}
        self.rows = f"({self._typed()})"
        if numbers or not isinstance(source, Parquet) or self._texts("date"):
            self.stage()
            self._refuse_unreadable(numbers)
        self._settle_labels()
        for role in self._texts("date"):
            self._settle_dates(role, date_format)
        for role, field in self.fields.items():
            if field.if_empty == "refuse":
                empty = f"{identifier(role)} IS NULL AND {self._kept}"
                self._refuse(empty, role, "have a value in every row", "Fill it in.")

    @property
    def all_rows(self) -> duckdb.DuckDBPyRelation:
        """Every row that is not blank, with NULL in its empty cells."""
        return self._select("NOT blank")

    @property
    def relation(self) -> duckdb.DuckDBPyRelation:
        """The rows that are not skipped for an empty cell, in the file's order."""
        return self._select(self._kept)

    @cached_property
    def n_rows(self) -> int:
        """How many rows there are, skipped ones included."""
        return self._count("NOT blank")

    @property
    def n_stored(self) -> int:
        """How many rows there are, blank ones too. It takes no pass over them."""
        return self._count("true")

    @cached_property
    def n_missing(self) -> int:
        """How many rows are skipped for an empty cell."""
        return self.n_rows - self._count(self._kept)

    def roles(self, role: str) -> list[str]:
        """The role, or `role.0`, `role.1` and so on if it stands for several columns."""
        return [found for found in self.fields if role in (found, found.rpartition(".")[0])]

    def arrays(self, part: slice | None = None) -> dict[str, AnyArray]:
        """`relation` in memory, or a part of all staged rows. An empty cell is NaN, NaT or None."""
        where = self._kept if part is None else f"rowid >= {part.start} AND rowid < {part.stop}"
        columns = self._select(where).fetchnumpy()
        arrays = {role: _unmasked(column) for role, column in columns.items()}
        for role in {name.partition(".")[0] for name in arrays if "." in name}:
            arrays[role] = np.column_stack([arrays.pop(part) for part in self.roles(role)])
        return arrays

    def by_frequency(self, role: str) -> Iterator[tuple[object, Callable[[], str]]]:
        """A column's commonest values, each with a way to find where it first occurs."""
        value = self.values[role]
        counted = f"SELECT {value} FROM {self.rows} WHERE {self._kept} AND {value} IS NOT NULL"
        for (found,) in self.database.run(f"{counted} GROUP BY 1 ORDER BY count(*) DESC LIMIT 50"):
            yield found, partial(self._first_place, f"{value} = {literal(found)}")

    def _first_place(self, where: str) -> str:
        return self.source.place(self._position(where) or 0)

    def place(self, row: int) -> str:
        """Where a row of `relation`, counted from 0, is in the file: "line 12"."""
        return self.source.place(self._position(self._kept, row) or 0)

    def stage(self) -> None:
        """Parse the rows into a table, whose `rowid` is each one's position in the source."""
        if self.rows == "staged":
            return
        try:
            self.database.run(f"CREATE TABLE staged AS {self._typed()}")
        except duckdb.InvalidInputException:
            if not self.source.make_regular():
                raise
            self.database.run(f"CREATE TABLE staged AS {self._typed()}")
        self.rows = "staged"

    def _add(self, role: str, field: Field) -> None:
        found = find_columns(field.column, self.source.header, self.source.name)
        if len(found) > 1 and not field.several:
            raise InputError(f"{field.column!r} must name one column, but names {len(found)}.")
        for part, index in enumerate(found):
            name = role if len(found) == 1 else f"{role}.{part}"
            self.fields[name] = replace(field, column=self.source.header[index].strip())
            self.index[name] = index

    def _is_text(self, role: str, *kinds: str) -> bool:
        """Whether a column is of one of these kinds, and has to be parsed to become so."""
        kind, stored = self.fields[role].kind, self.source.types[self.index[role]]
        if kind in ("date", "order"):
            return "date" in kinds and not stored.startswith(("DATE", "TIMESTAMP"))
        return kind in kinds and not cells.is_numeric(stored) and stored != "BOOLEAN"

    def _texts(self, kind: str) -> list[str]:
        return [role for role in self.fields if self._is_text(role, kind)]

    def _typed(self) -> str:
        """Each role's value and, where parsing can fail, the text that it failed on."""
        inner, outer = [], []
        for role, field in self.fields.items():
            name, text = identifier(role), _text_of(role)
            inner.append(f"{self._parsed(role)} AS {name}")
            is_float = field.kind in ("number", "percent") or self._is_text(role, "label")
            is_float |= field.kind == "label" and self._stored(role) in ("FLOAT", "DOUBLE")
            outer.append(f"if(isnan({name}), NULL, {name}) AS {name}" if is_float else name)
            if self._is_text(role, "number", "percent", "label"):
                inner.append(f"{self.source.cells[self.index[role]]}::VARCHAR AS {text}")
                empty = cells.is_empty(text, numeric=field.kind != "label")
                failed = f"if({empty}, NULL, {cells.key(text)})"
                outer.append(f"if({name} IS NULL, {failed}, NULL) AS {text}")
        if isinstance(self.source, Text):
            inner.append(f"coalesce({', '.join(self.source.cells)}) AS first")
            is_word = (
                "if(first >= 'A' AND strlen(first) < 16, regexp_full_match(first, '{}', 'i'), 0)"
            )
            outer.append(f"{is_word.format(_SUMMARY_WORDS)}::BOOLEAN AS summary")
            everything = cells.trimmed(f"concat({', '.join(self.source.cells)})")
            inner.append(f"if(coalesce(first, '') < '!', {everything} = '', false) AS blank")
        else:
            inner.append("false AS blank")
        return f"SELECT {', '.join(outer)}, blank FROM (SELECT {', '.join(inner)} FROM {self.source.scan})"

    def _stored(self, role: str) -> str:
        return self.source.types[self.index[role]]

    def _parsed(self, role: str) -> str:
        kind, cell = self.fields[role].kind, self.source.cells[self.index[role]]
        if kind == "key" or self._is_text(role, "date"):
            return cells.key(cell)
        if kind == "label":
            return cells.label_number(f"{cell}::VARCHAR") if self._is_text(role, kind) else cell
        if self._is_text(role, "number", "percent"):
            return cells.number(f"{cell}::VARCHAR", self.decimal, kind == "percent")
        return f"{cell}::TIMESTAMP" if kind in ("date", "order") else f"{cell}::DOUBLE"

    def _refuse_unreadable(self, numbers: list[str]) -> None:
        if isinstance(self.source, Text):
            self._refuse_summary()
        fix = "Mend or empty that cell."
        if numbers and self._count(f"coalesce({', '.join(map(_text_of, numbers))}) IS NOT NULL"):
            for role in numbers:
                marks = f" with {self.decimal or '.'!r} as the decimal mark"
                self._refuse(f"{_text_of(role)} IS NOT NULL", role, "hold numbers" + marks, fix)

    def _refuse_summary(self) -> None:
        """A "Total" among the last rows sums the others. Further up, it is just a name."""
        first = self._position("summary")
        if first is not None and self._count(f"rowid >= {first} AND NOT blank") <= _SUMMARY_ROWS:
            word = self._cell(f"coalesce({', '.join(self.source.cells)})", first)
            raise InputError(
                f"{self.source.name} must hold one case a row, but {self.source.place(first)} is "
                f"a summary of the others: {word!r}. Remove it."
            )

    def _settle_labels(self) -> None:
        for role in self._texts("label"):
            if self._count(f"{_text_of(role)} IS NOT NULL"):
                self.values[role] = f"coalesce({_text_of(role)}, {cells.key(identifier(role))})"

    def _settle_dates(self, role: str, date_format: str | None) -> None:
        name = identifier(role)
        filled = f"NOT {cells.is_empty(name)}"
        as_number = f"try_cast({name} AS DOUBLE)"
        if self.fields[role].kind == "order" and not self._count(
            f"{filled} AND {as_number} IS NULL"
        ):
            self.values[role] = as_number
            return
        texts = f"SELECT {name} FROM staged WHERE {filled}"
        spelling = date_format or dates.find_spelling(
            self.database, texts, self.fields[role].column
        )
        self.values[role] = dates.timestamp(name, spelling, guessed=date_format is None)
        fix = "Mend that cell, or pass their spelling: date_format='%d/%m/%y', 'excel' or 'unix'."
        self._refuse(f"{filled} AND {self.values[role]} IS NULL", role, "hold dates", fix)

    def _refuse(self, where: str, role: str, rule: str, fix: str) -> None:
        if n_bad := self._count(where):
            self._blame(self._position(where) or 0, role, rule, fix, n_bad)

    def _blame(self, position: int, role: str, rule: str, fix: str, n_bad: int) -> NoReturn:
        found = self._cell(self.source.cells[self.index[role]], position)
        others = f" (and {n_bad - 1:,} more rows break that rule)" if n_bad > 1 else ""
        raise InputError(
            f"Column {self.fields[role].column!r} of {self.source.name} must {rule}, but "
            f"{self.source.place(position)} holds {found or ''!r:.60}{others}. {fix}"
        )

    @property
    def _kept(self) -> str:
        needed = [self.values[role] for role, f in self.fields.items() if f.if_empty == "skip"]
        return " AND ".join(["NOT blank", *(f"{value} IS NOT NULL" for value in needed)])

    def _select(self, where: str) -> duckdb.DuckDBPyRelation:
        values = ", ".join(f"{value} AS {identifier(role)}" for role, value in self.values.items())
        return self.database.connection.sql(f"SELECT {values} FROM {self.rows} WHERE {where}")

    def _count(self, where: str) -> int:
        return self.database.run(f"SELECT count(*) FROM {self.rows} WHERE {where}")[0][0]

    def _position(self, where: str, nth: int = 0) -> int | None:
        self.stage()
        found = self.database.run(f"SELECT rowid FROM staged WHERE {where} LIMIT 1 OFFSET {nth}")
        return found[0][0] if found else None

    def _cell(self, cell: str, position: int) -> str | None:
        query = f"SELECT {cell}::VARCHAR FROM {self.source.scan} LIMIT 1 OFFSET {position}"
        return self.database.run(query)[0][0]


def _text_of(role: str) -> str:
    return identifier(f"{role} text")


def _unmasked(column: AnyArray) -> AnyArray:
    if not isinstance(column, np.ma.MaskedArray):
        return column
    values = column.data.astype(np.float64) if column.dtype.kind in "biu" else column.data
    values[np.ma.getmaskarray(column)] = None
    return values
