"""Whether an input is like anything that a model was trained on.

Each input has a fingerprint of unit length: the root of its window, or of its table. It is
unfamiliar if it lies farther from the nearest training example than nearly all of those lie from
each other. That says "unlike the training data", which is not always "another phase".
"""

import base64
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.states import KINDS, kind_of
from tfq_qcnn.states.densities import nearest_states, roots
from tfq_qcnn.states.order import PAULIS
from tfq_qcnn.states.windows import windows

FALSE_ALARMS = 0.02
"""The share of inputs like the training examples that is meant to be called unfamiliar."""

_WINDOW = 3
_DRAWS = 500
_MOST_KEPT, _KEPT_NUMBERS = 1000, 2**17

Noise = Callable[[Array, int, np.random.Generator], Array]


class Memory(NamedTuple):
    """The fingerprints of a model's training tables, and of its states if they have windows."""

    tables: Array
    states: Array | None = None

    def knows_states(self, states: Array, shots: Any = None) -> Array:
        """Windows that were estimated from so many `shots` are allowed that noise."""
        return _is_near(self.states, of_states(states), shots, _as_shadows)

    def knows_tables(self, tables: Array, shots: Any = None) -> Array:
        """Counts of so many `shots` are allowed that noise."""
        return _is_near(self.tables, of_tables(tables), shots, _as_counts)

    def stored(self) -> list[Any]:
        """As JSON data, in half precision."""
        kept = (rows.astype("<f2") for rows in self if rows is not None)
        return [[len(rows), base64.b64encode(rows.tobytes()).decode()] for rows in kept]

    @classmethod
    def restored(cls, stored: list[Any]) -> "Memory":
        parts = (np.frombuffer(base64.b64decode(text), "<f2").reshape(n, -1) for n, text in stored)
        return cls(*(rows.astype(float) for rows in parts))


def kept_rows(count: int, table_size: int) -> Array:
    """An even sample of the training examples, which keeps a saved model small."""
    most = max(min(_MOST_KEPT, _KEPT_NUMBERS // table_size), 32)
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def of_states(states: Array) -> Array | None:
    """The fingerprints of states that have windows."""
    kind = kind_of(states.shape)
    if kind is KINDS["circuits"]:
        return None
    return _flattened(roots(windows(states, min(_WINDOW, kind.n_qubits(states)))))


def _flattened(hermitian: Array) -> Array:
    # The real part is symmetric and the imaginary part antisymmetric, so their sum loses nothing.
    return (hermitian.real + hermitian.imag).reshape(len(hermitian), hermitian.shape[1] ** 2)


def of_tables(tables: Array) -> Array:
    rows = tables.reshape(len(tables), np.prod(tables.shape[1:], dtype=int)).astype(float)
    with np.errstate(invalid="ignore"):
        return np.sqrt(rows / rows.sum(axis=1, keepdims=True))


def _as_counts(known: Array, shots: int, random: np.random.Generator) -> Array:
    return of_tables(random.multinomial(shots, known**2 / (known**2).sum(axis=1, keepdims=True)))


def _as_shadows(known: Array, shots: int, random: np.random.Generator) -> Array:
    """In random bases, one shot in `3**k` measures a given string of `k` letters."""
    n_qubits = known.shape[1].bit_length() // 2
    square = known.reshape(len(known), 2**n_qubits, -1)
    root = (square + square.mT + 1j * (square - square.mT)) / 2
    strings = functools.reduce(np.kron, [PAULIS * np.sqrt([1, 3, 3, 3])[:, None, None]] * n_qubits)
    errors = random.normal(scale=shots**-0.5, size=(len(known), len(strings) - 1))
    noise = np.tensordot(errors, strings[1:], 1) / 2**n_qubits
    return _flattened(roots(nearest_states(root @ root + noise)))


def _is_near(known: Any, asked: Any, shots: Any, noise: Noise) -> Array:
    if shots is None:
        return _nearest(known, asked) <= _limit(known, known, np.arange(len(known)))
    random, rows = np.random.default_rng(0), np.arange(max(_DRAWS, len(known))) % len(known)
    # A limit changes slowly with the shots, so one serves all numbers within a few percent.
    rounded = np.floor(1.05 ** np.floor(np.log(np.maximum(shots, 1)) / np.log(1.05)))
    levels, at = np.unique(rounded, return_inverse=True)
    limits = [_limit(known, noise(known[rows], int(n), random), rows) for n in levels]
    return _nearest(known, asked) <= np.take(limits, at)


def _limit(known: Array, like: Array, rows: Array) -> np.floating:
    """How far all but a few of `like` are from the known ones, each leaving out its own row."""
    return np.quantile(_nearest(known, like, rows), 1 - FALSE_ALARMS, method="higher") + 1e-6


def _nearest(known: Array, asked: Array, rows: Array | None = None) -> Array:
    """The squared distance to the nearest known fingerprint."""
    nearest = []
    for first in range(0, max(len(asked), 1), 4096):
        part = asked[first : first + 4096]
        squares = (part**2).sum(axis=1)[:, None] - 2 * part @ known.T + (known**2).sum(axis=1)
        if rows is not None:
            squares[np.arange(len(part)), rows[first : first + 4096]] = np.inf
        nearest.append(squares.min(axis=1))
    return np.concatenate(nearest)
