"""Writes results so that none is ever half written or overwritten unasked."""

import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import pandas as pd
from bs4.dammit import UnicodeDammit

from tfq_qcnn.checks import check_memory

PathLike = str | os.PathLike[str]

_FORMULA = re.compile(r"(?![+-][\d.]+$)\s*[=+\-@]")


def check_absent(paths: Iterable[PathLike], overwrite: bool) -> None:
    """Refuses to go on if one of `paths` exists, unless told to overwrite it."""
    for path in map(Path, paths):
        if path.exists() and not overwrite:
            raise FileExistsError(
                f"{path} already exists. Choose another place, or replace it with --overwrite "
                "(overwrite=True in Python)."
            )


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path for a file or a folder, which takes the place of `path` once whole."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        if scratch.is_dir() and path.is_dir():
            path.rename(f"{scratch}.old")
        scratch.replace(path)


def read_text(path: PathLike) -> str:
    """The text of a file that an editor or a spreadsheet saved."""
    # Parsing takes tens of times the size of the text.
    check_memory(f"Reading {path}", 50 * os.path.getsize(path), "Split the file.")
    decoded = UnicodeDammit(Path(path).read_bytes(), user_encodings=["utf-8", "cp1252"])
    return decoded.unicode_markup or ""


def write_table(table: pd.DataFrame, path: PathLike | None) -> None:
    """Writes CSV, to a file or standard output, in which no text can run as a formula."""

    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    text = table.select_dtypes(exclude="number").map(inert)
    with nullcontext(sys.stdout) if path is None else atomic(path) as scratch:
        table.assign(**text).rename(columns=inert).to_csv(scratch, index=False)


def check_format(what: str, version: int, newest: int) -> None:
    """Refuses stored data that a later release wrote."""
    if version > newest:
        raise ValueError(
            f"Expected {what} in format {newest} or older, but got format {version}. "
            "Upgrade tfq-qcnn."
        )
