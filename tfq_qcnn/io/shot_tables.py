"""Tables with a header and a shot a row, beside which may stand counts, bases and couplings."""

import csv
import io
import re
import statistics
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from tfq_qcnn.checks import Array
from tfq_qcnn.io.shots import (
    BASES,
    BLANK,
    INVALID,
    VALUES,
    Shots,
    bases_of,
    coding_of,
    of_words,
    rows_of,
)
from tfq_qcnn.io.snapshots import COMMENT, plain, read_lines
from tfq_qcnn.io.tables import Sheet
from tfq_qcnn.io.vendors import of_sequences

_ROLES = {
    "bits": "bits?|bit_?strings?|outcomes?|states?|results?|measurements?|post_sequence",
    "count": "counts?|occurrences",
    "bases": "basis|bases|recipes?|paulis?|settings?",
    "label": "labels?|class",
    "loaded": "pre_sequence",
    "record": "input|record|run|task|task_number|file|name",
    "idle": "|shot|shot_?(id|index|number)|index|id|unnamed: 0|cluster|perfect_sorting",
}
# The layout of a file is judged by its first lines.
_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**20
# A column whose values each have so many shots parts records. Any other may be an unnamed count.
_FEWEST_SHOTS = 5
_NO_ROW = rf"\s*({COMMENT}|sep=|$)"
_WORD = re.compile("[-+01?greGRE ]+")
_SYMBOLS = re.compile(r"(?i)[-+?\d.,e grxyz]*|nan?|true|false|#.*")


def read_text_shots(
    name: str, text: str, parameters: Sequence[str] | None, is_laid_out: bool
) -> list[Shots]:
    """The records in a text file, with or without a header, below any titles and comments.

    Args:
        name: The file.
        text: Its content.
        parameters: The columns that are couplings. By default, all other columns of numbers.
        is_laid_out: Whether the user has said how the sites lie.

    Raises:
        ValueError: If a line is malformed, or a column's meaning is not clear.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    text = text if text.endswith("\n") else text + "\n"
    head = text[: text.find("\n", _HEAD_CHARACTERS) + 1 or None].split("\n")[:_HEAD_LINES]
    lines = {at: line for at, line in enumerate(head) if not re.match(_NO_ROW, line)}
    if not lines:
        return [read_lines(name, text, " ", is_laid_out=is_laid_out)]
    delimiter = _delimiter([*lines.values()])
    cells = {at: _cells(line, delimiter) for at, line in lines.items()}
    filled = {at: sum(map(bool, row)) for at, row in cells.items()}
    # Titles fill fewer cells than the rows do.
    width = max(statistics.multimode(filled.values()))
    first = next(at for at in cells if filled[at] >= max(width - 1, min(width, 2)))
    if delimiter == " " and len(cells[first]) > width:
        first = next(at for at in cells if len(cells[at]) == width)
    below = [row for at, row in cells.items() if at > first]
    if _is_header(cells[first], below):
        return _of_table(_sheet(name, text, first, cells[first], below, delimiter), parameters)
    titles = [
        "" if re.search("(?i)[a-df-mo-qs-w].*[a-z]{2}|^sep=", line) else line
        for line in head[:first]
    ]
    text = "\n".join([*titles, text.split("\n", first)[-1]])
    return [read_lines(name, text, delimiter, is_laid_out=is_laid_out)]


def _delimiter(lines: Sequence[str]) -> str:
    """Commas come late, since other kinds of file have them inside their numbers."""
    bare = [re.sub('"[^"]*"', "x", line).strip(" ") for line in lines]
    marks = (mark for mark in ";\t|, " if sum(mark in line for line in bare) > len(bare) / 2)
    return next(marks, ",")


def _cells(line: str, delimiter: str) -> list[str]:
    line = line.strip() if delimiter == " " else line
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _is_header(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether its cells are names, or numbers that count the columns as pandas's do."""
    cells = [cell for cell in row if cell]
    numbers = [cell for cell in cells if re.fullmatch(r"[-+]?[\d.]+", cell)]
    if not any(numbers == [*map(str, range(at, at + len(numbers)))] for at in (0, 1)):
        return False
    if not all(map(_SYMBOLS.fullmatch, cells)):
        return True
    # Both `Z0,Z1,Z2` and `0,1,2` could be shots, but for what follows them.
    later = {symbol for shot in below for cell in shot[1:] for symbol in cell.upper()}
    own = {symbol for cell in cells for symbol in cell.upper()}
    is_numbered = len({re.sub(r"\d+", "", cell) for cell in cells}) == 1
    is_distinct = len(set(cells)) == len(cells) > 2
    return is_numbered and is_distinct and (len(cells) > 6 or bool(own - later - set("01")))


def _sheet(
    name: str, text: str, first: int, header: list[str], head: list[list[str]], delimiter: str
) -> Sheet:
    """The rows below the header, of which `head` are the first.

    Its columns are categorical, so that a million rows are quick.
    """
    # pandas would sort the categories, which takes seconds where most rows have their own.
    columns = range(len(header) + 1)
    varied = {at for at in columns if len({row[at] for row in head if row[at:]}) > _HEAD_LINES / 2}
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            cells = pd.read_csv(
                io.BytesIO(text.encode()),
                sep=r"\s+" if delimiter == " " else delimiter,
                skiprows=first + 1,
                names=columns,
                index_col=False,
                dtype={at: object if at in varied else "category" for at in columns},
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(f"Expected {len(header)} cells in each row of {name}. {error}") from None
    cells.index += first + 2
    for column in cells:
        if column in varied:
            codes, categories = pd.factorize(np.array([*map(str.strip, cells[column])], object))
            cells[column] = pd.Categorical.from_codes(codes, pd.Index(categories, object))
        elif any(cell != cell.strip() for cell in cells[column].cat.categories):
            cells[column] = cells[column].str.strip().astype("category")
    comments = [*filter(re.compile(COMMENT).match, cells[0].cat.categories.tolist())]
    is_repeat = np.logical_and.reduce([cells[at] == cell for at, cell in enumerate(header)])
    is_filled = np.logical_or.reduce([cells[column] != "" for column in cells])
    cells = cells[is_filled & ~is_repeat & ~cells[0].isin(comments)]
    if cells.empty:
        raise ValueError(f"Expected at least one shot below the header of {name}.")
    _check_widths(name, text, cells, header, delimiter)
    kept = [at for at, cell in enumerate(header) if cell]
    if len({header[at] for at in kept}) < len(kept):
        raise ValueError(f"Expected distinct column names on line {first + 1} of {name}.")
    return Sheet(name, cells[kept].set_axis([header[at] for at in kept], axis=1), delimiter)


def _check_widths(
    name: str, text: str, cells: pd.DataFrame, header: list[str], delimiter: str
) -> None:
    """A row that was cut short must not pass for one whose last atoms are missing."""
    last = max(at for at, cell in enumerate(header) if cell)
    bad = [*cells.index[(cells.iloc[:, last + 1 :] != "").any(axis=1)][:1]]
    open_ended = cells.index[cells[last] == ""]
    if len(open_ended):
        lines = text.split("\n")
        bad += [
            at for at in open_ended if delimiter == " " or lines[at - 1].count(delimiter) < last
        ]
    if bad:
        raise ValueError(f"Expected {last + 1} cells on line {min(bad)} of {name}.")


def _of_table(sheet: Sheet, parameters: Sequence[str] | None) -> list[Shots]:
    """The records of a table, whose columns get their roles by name, and then by content."""
    named = [sheet.column(one) for one in parameters or () if _has(sheet, one)]
    roles = {
        role: [c for c in sheet.cells if c not in named and re.fullmatch(names, c.lower())]
        for role, names in _ROLES.items()
    }
    free = [
        c for c in sheet.cells if c not in named and not any(c in own for own in roles.values())
    ]
    if roles["bits"] and _holds_words(sheet, roles["bits"][0]):
        shots, used = _of_words(sheet, roles["bits"][0]), []
    elif words := [column for column in free if _holds_words(sheet, column)][:1]:
        shots, used = _of_words(sheet, words[0]), words
    else:
        shots, used = _of_sites(sheet, free)
        free += roles["bits"]
    if roles["loaded"]:
        loaded = _of_words(sheet, roles["loaded"][0]).values
        shots = of_sequences(shots.name, loaded, shots.values)
    lettered = [c for c in free if c not in used and (_looked_up(sheet, c, BASES) >= 0).all()]
    if roles["bases"] or lettered:
        shots = replace(shots, bases=_bases(sheet, roles["bases"][:1] or lettered, shots))
    others = [c for c in free if c not in used + lettered and not _counts_the_rows(sheet, c)]
    counts = _numbers(sheet, roles["count"][0], whole=True) if roles["count"] else None
    if counts is not None:
        shots = replace(shots, is_counted=not used[1:] and shots.coding is None)
    if parameters is None:
        _check_couplings(sheet, others, counts)
        named = [column for column in others if _is_numeric(sheet, column)]
    keys = [*named, *roles["record"], *roles["label"][:1]]
    if parameters is None:
        keys += [column for column in others if column not in named]
    return _records(sheet, shots, counts, keys, named, roles["label"][:1])


def _has(sheet: Sheet, column: str) -> bool:
    return column.casefold() in map(str.casefold, sheet.cells)


def _distinct(sheet: Sheet, column: str) -> tuple[Sheet, Array]:
    """A sheet of the first row with each of a column's values, and each row's place in it."""
    cells = sheet.cells[column]
    places, _ = pd.factorize(cells)
    return replace(sheet, cells=cells[~cells.duplicated()].astype(object).to_frame()), places


def _numbers(sheet: Sheet, column: str, *, whole: bool = False) -> Array:
    distinct, places = _distinct(sheet, column)
    return distinct.numbers([column], whole)[places, 0]


def _is_numeric(sheet: Sheet, column: str) -> bool:
    cells = sheet.cells[column].iloc[:_HEAD_LINES].astype(str)
    return bool(cells.str.fullmatch(r"[-+\N{MINUS SIGN}]?[\d.,]+([eE][-+]?\d+)?").mean() > 0.5)


def _counts_the_rows(sheet: Sheet, column: str) -> bool:
    first = sheet.cells[column].iloc[:_HEAD_LINES].tolist()
    return len(first) > 2 and any(first == [*map(str, range(n, n + len(first)))] for n in (0, 1))


def _holds_words(sheet: Sheet, column: str) -> bool:
    """Whether most of its first cells are bit strings, and it is no coupling such as 10 or 100."""
    cells = sheet.cells[column].iloc[:_HEAD_LINES].astype(str)
    is_named = re.fullmatch(_ROLES["bits"], column.lower())
    word = "[01?]{2}[01? ]*|[gre]{2,}|[-+]{2,}" if is_named else "[01?]{4}[01? ]*|[gre]{2,}"
    if not is_named and sheet.cells.shape[1] > 1 and not cells.str.match("[0gr]").any():
        return False
    return bool(cells.str.lstrip("'").str.fullmatch(word).mean() > 0.5)


def _of_words(sheet: Sheet, column: str) -> Shots:
    distinct, places = _distinct(sheet, column)
    words = [word.lstrip("'") for word in distinct.text(column).tolist()]
    lengths = np.fromiter(map(len, words), int)
    # Among lengths that are equally common, the longest is right: a spreadsheet only drops zeros.
    tally = np.bincount(lengths)
    width = np.flatnonzero(tally == tally.max())[-1]
    distinct.refuse(column, lengths != width, f"{width} bits, with their leading zeros,")
    is_word = np.fromiter(map(bool, map(_WORD.fullmatch, words)), bool)
    distinct.refuse(column, ~is_word, "a bit string")
    shots = of_words(str(sheet.path), words)[places]
    return replace(shots, coding="inverted") if column.lower() == "post_sequence" else shots


def _symbols(sheet: Sheet, column: str) -> Array:
    """The byte that each distinct cell boils down to, or 0 if it is not one symbol."""
    cells = sheet.cells[column].cat.categories
    boiled = [plain(cell.upper(), sheet.delimiter) or b"?" for cell in cells[:_HEAD_LINES]]
    symbols = np.zeros(len(cells), np.uint8)
    symbols[: len(boiled)] = [cell[0] if len(cell) == 1 else 0 for cell in boiled]
    if "-" in cells and "+" not in cells and len(cells) > 1:  # Beside numbers, a dash is no spin.
        symbols[cells.get_loc("-")] = 0
    return symbols


def _looked_up(sheet: Sheet, column: str, table: Array) -> Array:
    return table[_symbols(sheet, column)][sheet.cells[column].cat.codes]


def _of_sites(sheet: Sheet, free: list[str]) -> tuple[Shots, list[str]]:
    """A column for each site: the largest family of numbered names, or else all that fit."""
    values = {column: _looked_up(sheet, column, VALUES) for column in free}
    families: dict[str, list[str]] = {}
    for column in free:
        if re.search(r"\d", column):
            families.setdefault(re.sub(r"\d+", "#", column.lower()), []).append(column)
    fitting = (own for own in families.values() if any((values[c] != INVALID).all() for c in own))
    sites, lattice = max(fitting, key=len, default=[]), None
    if len(sites) > 1:
        sites, lattice = _in_order(sheet, sites)
    else:
        sites = [column for column in free if (values[column] != INVALID).mean() > 0.5]
        sites = [column for column in sites if (values[column] != BLANK).any()]
    if not sites:
        raise ValueError(
            f"Expected a column 'bits' in {sheet.path}, or a column for each site, but it has "
            f"{list(sheet.cells)}."
        )
    for column in sites:
        sheet.refuse(column, values[column] == INVALID, "0, 1, -1 or nothing")
    coding = coding_of(np.concatenate([_symbols(sheet, column) for column in sites]))
    stacked = np.ascontiguousarray(np.array([values[column] for column in sites]).T)
    return Shots(str(sheet.path), stacked, coding=coding, lattice=lattice), sites


def _in_order(sheet: Sheet, columns: list[str]) -> tuple[list[str], tuple[int, int] | None]:
    """Numbered columns by their numbers, and the lattice if each has a row's and a column's."""
    numbers = np.array([[*map(int, re.findall(r"\d+", column))] for column in columns])
    numbers = numbers[:, np.ptp(numbers, axis=0) > 0]
    ticks = [np.unique(axis) for axis in numbers.T]
    is_even = all(len(np.unique(np.diff(axis))) == 1 for axis in ticks)
    if not is_even or len(ticks) > 2 or np.prod([*map(len, ticks)]) != len(columns):
        raise ValueError(
            f"Expected evenly numbered sites in {sheet.path}, but some are missing between "
            f"{columns[0]!r} and {columns[-1]!r}. Give each an empty column."
        )
    ordered = [columns[at] for at in np.lexsort(numbers.T[::-1])]
    return ordered, (len(ticks[0]), len(ticks[1])) if len(ticks) == 2 else None


def _bases(sheet: Sheet, columns: list[str], shots: Shots) -> Array:
    """From one column of letters or words, or from a column for each site."""
    parts = []
    for column in columns if len(columns) == 1 else _in_order(sheet, columns)[0]:
        distinct, places = _distinct(sheet, column)
        words = distinct.text(column)
        distinct.refuse(column, ~words.str.fullmatch("[XYZxyz ]+"), "the letters X, Y and Z")
        parts.append(bases_of(shots.name, words.tolist()).reshape(len(words), -1)[places])
    bases = np.concatenate(parts, axis=1)
    if bases.shape[1] not in (1, shots.values.shape[1]):
        raise ValueError(
            f"Expected one basis, or {shots.values.shape[1]}, in each row of {sheet.path}, but got "
            f"{bases.shape[1]}."
        )
    return bases


def _check_couplings(sheet: Sheet, columns: list[str], counts: Array | None) -> None:
    for column in columns:
        if _is_numeric(sheet, column):
            _numbers(sheet, column)
        shots = np.bincount(_distinct(sheet, column)[1], counts)
        if len(shots) > 1 and shots.min() < _FEWEST_SHOTS:
            raise ValueError(
                f"Expected the column {column!r} of {sheet.path} to be a coupling, but a value of "
                f"it has only {shots.min():.0f} shot(s). If it holds counts, call it 'count'. "
                "Otherwise name the couplings with parameters=[...], and all else is ignored."
            )


def _records(
    sheet: Sheet,
    shots: Shots,
    counts: Array | None,
    keys: list[str],
    couplings: list[str],
    label: list[str],
) -> list[Shots]:
    """A record for each combination of the `keys`, in the order in which the rows reach them."""
    numbers = {column: _numbers(sheet, column) for column in couplings}
    groups = np.zeros(len(sheet.cells), int)
    for column in keys:
        own = pd.factorize(numbers.get(column, sheet.cells[column]))[0]
        groups = pd.factorize(groups * (own.max() + 1) + own)[0]
    firsts = np.unique(groups, return_index=True)[1]
    described = replace(sheet, cells=sheet.cells[keys].iloc[firsts].astype(object))
    labels = described.names(label[0]) if label else [None] * len(firsts)
    found = []
    for index, (first, rows) in enumerate(zip(firsts, rows_of(groups))):
        own = shots[rows] if counts is None else shots[rows].repeated(counts[rows])
        name = f"{own.name}[{', '.join(described.cells.iloc[index])}]" if keys else own.name
        parameters = {column: float(values[first]) for column, values in numbers.items()}
        found.append(replace(own, name=name, parameters=parameters, label=labels[index]))
    return found
