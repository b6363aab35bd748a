"""Reads CSV tables as people and spreadsheets save them, and refuses what is ambiguous."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfq_qcnn.checks import suggestion
from tfq_qcnn.datasets.examples import Examples
from tfq_qcnn.files import PathLike, read_text
from tfq_qcnn.labels import class_names, label_indices

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """The cells of a CSV file under their header, and the line on which each row stands."""

    path: PathLike
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def place(self, column: str) -> int:
        """Where the column is. Case matters only if two names differ in nothing else."""
        if column in self.header:
            return self.header.index(column)
        alike = [i for i, name in enumerate(self.header) if name.casefold() == column.casefold()]
        if len(alike) != 1:
            raise ValueError(
                f"Expected a column {column!r} in {self.path}. {suggestion(column, self.header)}"
            )
        return alike[0]

    def text(self, column: str) -> list[str]:
        """A column's cells, none of which may be empty."""
        place = self.place(column)
        cells = [row[place] for row in self.rows]
        if "" in cells:
            raise self._error(cells.index(""), column, "a value")
        return cells

    def names(self, column: str) -> list[str]:
        """A column of class names. Two spellings of one name are refused."""
        cells = [re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", cell) for cell in self.text(column)]
        spellings: dict[str, str] = {}
        for row, cell in enumerate(cells):
            plain = unicodedata.normalize("NFKC", cell).casefold().rstrip(".")
            first = spellings.setdefault(" ".join(plain.split()), cell)
            if first != cell:
                raise self._error(row, column, f"one spelling of the class {first!r}")
            if cell.casefold() in ("nan", "n/a", "#n/a", "na", "null", "?", "-"):
                raise self._error(row, column, "a class, not a missing value")
        return cells

    def numbers(self, columns: Sequence[str]) -> NDArray[np.float64]:
        """Finite numbers of shape `(rows, len(columns))`."""
        return np.stack([self._numbers(column) for column in columns], 1)

    def _numbers(self, column: str) -> NDArray[Any]:
        cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in self.text(column)]
        for row, cell in enumerate(cells):
            if not _NUMBER.fullmatch(cell):
                raise self._error(row, column, "a plain number")
        commas = [row for row, cell in enumerate(cells) if "," in cell]
        if commas and (
            any("." in c for c in cells) or all(_THOUSANDS.fullmatch(cells[r]) for r in commas)
        ):
            raise self._error(commas[0], column, "a number whose comma cannot separate thousands")
        values = np.array([cell.replace(",", ".") for cell in cells] if commas else cells, float)
        for row in np.flatnonzero(~np.isfinite(values)):
            raise self._error(int(row), column, "a finite number")
        return values

    def _error(self, row: int, column: str, expected: str) -> ValueError:
        return ValueError(
            f"Expected {expected} in column {column!r} on line {self.lines[row]} of {self.path}, "
            f"but got {self.rows[row][self.place(column)]!r}. Mend that cell, or leave out its "
            "row or its column."
        )


def read_table(path: PathLike) -> Table:
    """The table in a file with commas, semicolons, tabs or bars, below any title or comments."""
    text = unicodedata.normalize("NFC", read_text(path))
    sample = text[: 2**20].rpartition("\n")[0] if len(text) > 2**20 else text
    try:
        delimiter = max(";\t|,", key=lambda delimiter: _regularity(_records(sample, delimiter)))
        records = _records(text, delimiter)
    except csv.Error as error:
        raise ValueError(f"Cannot read {path} as CSV: {error}.") from None
    width = max(Counter(_filled(row) for _, row in records).most_common(1) or [(0, 0)])[0]
    # Titles and notes above the header fill fewer cells than the rows do.
    start = next(
        (i for i, (_, row) in enumerate(records) if _filled(row) >= max(width - 1, min(width, 2))),
        0,
    )
    if len(records) < start + 2:
        raise ValueError(f"Expected a header and at least one row in {path}.")
    (first, header), *body = records[start:]
    if all(_NUMBER.fullmatch(name) for name in header) and header != list(
        map(str, range(len(header)))
    ):
        raise ValueError(
            f"Expected column names on line {first} of {path}, but got numbers. Add a header."
        )
    for name, count in Counter(header).items():
        if name and count > 1:
            raise ValueError(
                f"Expected distinct column names in {path}, but {name!r} occurs {count} times."
            )
    body = [(line, row) for line, row in body if row != header]
    for line, row in body:
        if any(row[len(header) :]) or any(header[len(row) :]):
            raise ValueError(
                f"Expected {len(header)} cells on line {line} of {path}, but got {len(row)}."
            )
    if not body or (
        _SUMMARY.fullmatch(body[-1][1][0]) and [r[0] for _, r in body].count(body[-1][1][0]) == 1
    ):
        raise ValueError(
            f"Expected examples in {path}, but its last line is not one. Remove any summary row."
        )
    return Table(path, header, [row for _, row in body], [line for line, _ in body])


def _records(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    records = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line, row) for line, row in records if any(row) and not _is_comment(row)]


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith(("#", "sep=")) and _filled(row) == 1


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _regularity(records: list[tuple[int, list[str]]]) -> int:
    """How many records have the commonest number of cells, if that is more than one."""
    widths = Counter(len(row) for _, row in records if len(row) > 1)
    return max(widths.values(), default=0)


def read_features(
    path: PathLike,
    label: str = "label",
    *,
    features: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
) -> tuple[Examples, list[str]]:
    """The labelled rows of a CSV table, and the names of the columns that are their features.

    Args:
        path: A CSV file with a header.
        label: The column of class names.
        features: The columns to learn from. By default, all other named ones.
        ignore: Columns to leave out of that default.
    """
    table = read_table(path)
    left_out = {table.place(name) for name in (label, *ignore)}
    places = [place for place, name in enumerate(table.header) if name and place not in left_out]
    places = places if features is None else [table.place(name) for name in features]
    if not places or table.place(label) in places:
        raise ValueError(f"Expected one or more feature columns in {path}, other than {label!r}.")
    columns = [table.header[place] for place in places]
    values, names = table.numbers(columns), table.names(label)
    if features is None and len(values) > 2:
        # In a table that is sorted by class, the row number gives the answer away.
        for place in np.flatnonzero((np.diff(values, axis=0) == 1).all(axis=0)):
            raise ValueError(
                f"The column {columns[place]!r} of {path} only counts the rows. "
                "List it under ignore, or name the features."
            )
    classes = class_names(names)
    return Examples(values, label_indices(names, classes, len(names)), classes), columns
