"""One record's shots as its source has them, before any convention is applied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tfq_qcnn.checks import Array, check_memory, refuse_rows

BLANK = -2
"""Among values, a cell that holds no number: NaN, `?` or nothing."""
EMPTY = -3
"""The letter `e`, which is an empty site beside `g` and `r`."""
INVALID = -9
"""What `VALUES` and `BASES` give for any other character."""

_ROWS_LOOKED_AT = 1000


def _table(meanings: Mapping[str, int]) -> Array:
    table = np.full(256, INVALID, np.int8)
    for symbol, meaning in meanings.items():
        table[[ord(symbol), ord(symbol.lower())]] = meaning
    return table


BASES = _table({"X": 0, "Y": 1, "Z": 2})
"""The basis that each byte stands for."""
VALUES = _table(
    {str(digit): digit for digit in range(6)}
    | {"+": 1, "-": -1, "?": BLANK, "G": 0, "R": 1, "E": EMPTY}
)
"""The value that each byte stands for."""


def translated(table: Array, codes: Array) -> Array:
    """`table[codes]`, for 256 values of type `int8` and codes of one byte.

    NumPy would first widen every code to eight bytes, which takes several times as long.
    """
    found = bytearray(np.ascontiguousarray(codes).data).translate(table.tobytes())
    return np.frombuffer(found, np.int8).reshape(codes.shape)


@dataclass(frozen=True, eq=False)
class Shots:
    """A reader fills in what its format tells, and leaves the rest to the user's options.

    Attributes:
        name: The file, and the record's place in it.
        file: That file, if there is one.
        values: `(shots, qubits)`, of type `int8`: the numbers -1 to 5, `BLANK` or `EMPTY`.
        bases: 0, 1 or 2 for X, Y or Z, in any shape that broadcasts to that.
        coding: What the values mean, if the format says.
        qubit_order: `"cirq"` or `"qiskit"`, if the format says.
        is_counted: Whether they were counts of bit strings, which vendors write in either order.
        may_be_signed: Whether the format usually has eigenvalues, as `Z 1 X -1` does.
        parameters: The numbers that the file gives about this record.
        label: Its class or its numbers.
        readout_error: As the file gives it.
        copies: How many copies of the system a shot holds, one after the other.
        lattice: The `(rows, columns)` of each.
        periodic: Whether each is a ring.
    """

    name: str
    values: Array
    bases: Array | None = None
    file: Path | None = None
    coding: str | None = None
    qubit_order: str | None = None
    is_counted: bool = False
    may_be_signed: bool = False
    parameters: Mapping[str, float] = field(default_factory=dict)
    label: ArrayLike | None = None
    readout_error: ArrayLike | None = None
    copies: int = 1
    lattice: tuple[int, int] | None = None
    periodic: bool = False

    def __getitem__(self, rows: Array) -> Self:
        """The shots at `rows`."""
        bases = self.bases
        if bases is not None and bases.ndim == 2 and len(bases) == len(self.values):
            bases = bases[rows]
        return replace(self, values=self.values[rows], bases=bases)

    def repeated(self, counts: Array) -> Self:
        """Each row as many times as `counts` says."""
        total = int(counts.sum(dtype=float))
        needed = total * (8 + 4 * self.values.shape[1])
        check_memory(f"{self.name}, with {total:,} shots,", needed, "Scale the counts down.")
        return self[np.repeat(np.arange(len(counts)), counts.astype(np.int64))]


def rows_of(groups: Array) -> list[Array]:
    """For each number from 0 in `groups` `(shots,)`, the rows that have it, in their order."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def of_words(name: str, words: Sequence[str] | Array) -> Shots:
    """Bit strings such as `"0110"` or `"grrg"`. Spaces, as between Qiskit's registers, are dropped.

    Raises:
        ValueError: If they differ in length, hold any other character, or end in an idle register.
    """
    symbols = characters(name, words)
    values = translated(VALUES, symbols)
    is_invalid = (values == INVALID).any(axis=1)
    if is_invalid.any():
        raise ValueError(
            f"Expected bit strings such as '0110' or 'grrg' in {name}, but got "
            f"{str(words[is_invalid.argmax()])!r}."
        )
    _refuse_idle_register(name, str(words[0]), values)
    return Shots(name, values, coding=coding_of(symbols))


def _refuse_idle_register(name: str, word: str, values: Array) -> None:
    """Qiskit's `measure_all` adds a register, and any earlier one then reads 0 in every shot."""
    *others, earliest = word.split() or [""]
    if others and len(earliest) > 1 and not values[:, -len(earliest) :].any():
        raise ValueError(
            f"Expected only measured qubits in {name}, but the last register of {word!r} is 0 in "
            "every shot, as when measure_all follows QuantumCircuit(n, n). If so, cut it off the "
            "bit strings. If it was measured, remove their spaces."
        )


def coding_of(symbols: Array) -> str | None:
    """The coding that some bytes tell: letters name the atoms' states, and `+` is an eigenvalue."""
    present = set(
        np.flatnonzero(np.bincount(symbols[:: len(symbols) // _ROWS_LOOKED_AT + 1].ravel()))
    )
    if present & set(b"GRgr"):
        return "bits"
    return "spins" if ord("+") in present else None


def characters(name: str, words: Sequence[str] | Array) -> Array:
    """The bytes `(words, length)` of equally long words, without their spaces."""
    texts = words.tolist() if isinstance(words, np.ndarray) else words
    joined = "\n".join([*texts, ""]).encode("ascii", "replace").translate(None, b" \t\r,")
    symbols = np.frombuffer(joined, np.uint8)
    lengths = np.diff(np.flatnonzero(symbols == ord("\n")), prepend=-1)
    is_uneven = lengths != lengths[:1]
    if is_uneven.any():
        raise ValueError(
            f"Expected strings of one length in {name}, but got {texts[0]!r} and "
            f"{texts[min(is_uneven.argmax(), len(texts) - 1)]!r}. A spreadsheet may have dropped "
            "leading zeros."
        )
    return symbols.reshape(len(lengths), -1)[:, :-1]


def values_of(name: str, numbers: Array) -> Array:
    """Any array of numbers as `Shots.values`, with `BLANK` for NaN.

    Raises:
        ValueError: If one is not a whole number from -1 to 5.
    """
    if numbers.dtype.kind not in "biuf":
        raise ValueError(f"Expected bits as numbers in {name}, but got {numbers.dtype} values.")
    if numbers.dtype.kind != "f" and numbers.min(initial=0) >= -1 and numbers.max(initial=0) <= 5:
        return numbers.astype(np.int8, copy=False)
    is_blank = numbers != numbers
    values = np.where(is_blank, 0, numbers.astype(float).clip(-1, 5)).astype(np.int8)
    refuse_rows(
        ((values != numbers) & ~is_blank).reshape(len(numbers), -1).any(axis=1),
        f"Expected bits of 0 or 1, with -1 or NaN for a missing one, but shot {{}} of {name} has "
        "others.",
    )
    values[is_blank] = BLANK
    return values


def bases_of(name: str, recipes: object) -> Array:
    """`Shots.bases` from the numbers 0 to 2, from letters, or from words such as `"XZX"`.

    Raises:
        ValueError: If there is any other.
    """
    given = np.asarray(recipes)
    if given.dtype == object:
        given = np.array(given.tolist())
    if given.dtype.kind == "S":
        given = given.astype(str)
    bases = given
    if given.dtype.kind == "U":
        bases = translated(BASES, characters(name, given.ravel())).reshape(*given.shape, -1)
        bases = bases[..., 0] if bases.shape[-1] == 1 else bases
    if bases.dtype.kind not in "iuf":
        raise ValueError(f"Expected bases as letters or numbers in {name}, but got {given.dtype}.")
    if bases.dtype.kind != "f" and bases.min(initial=0) >= 0 and bases.max(initial=0) <= 2:
        return bases.astype(np.int8, copy=False)
    return np.where((bases == 0) | (bases == 1) | (bases == 2), bases, INVALID).astype(np.int8)
