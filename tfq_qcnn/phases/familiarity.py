"""Whether an input is like anything that a model was trained on.

Each input has a fingerprint of unit length: the root of its window, or of its table. It is
unfamiliar if it lies farther from the nearest training example than nearly all of those lie from
each other. That says "unlike the training data", which is not always "another phase".
"""

import base64
from typing import Any

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.states import KINDS, kind_of
from tfq_qcnn.states.densities import roots
from tfq_qcnn.states.windows import windows

FALSE_ALARMS = 0.02
"""The share of inputs like the training examples that is meant to be called unfamiliar."""
MOST_KEPT = 1000

_WINDOW = 3
_DRAWS = 500
_KEPT_NUMBERS = 2**17


def kept_rows(count: int, table_size: int) -> Array:
    """An even sample of the training examples, which keeps a saved model small."""
    most = max(min(MOST_KEPT, _KEPT_NUMBERS // table_size), 32)
    return np.linspace(0, count - 1, min(count, most)).astype(int)


def of_states(states: Array) -> Array | None:
    """The fingerprints of states that have windows."""
    kind = kind_of(states.shape)
    if kind is KINDS["circuits"]:
        return None
    found = roots(windows(states, min(_WINDOW, kind.n_qubits(states))))
    return (found.real + found.imag).reshape(len(found), found.shape[1] ** 2)


def of_tables(tables: Array) -> Array:
    rows = tables.reshape(len(tables), np.prod(tables.shape[1:], dtype=int))
    with np.errstate(invalid="ignore"):
        return np.sqrt(rows / rows.sum(axis=1, keepdims=True))


def is_familiar(known: Array, asked: Array, shots: Array | None = None) -> Array:
    """For fingerprints. With each one's `shots`, it is allowed the noise of so few."""
    if shots is None:
        return _nearest(known, asked) <= _limit(known, known, np.arange(len(known)))
    random, rows = np.random.default_rng(0), np.arange(max(_DRAWS, len(known))) % len(known)
    chances = known[rows] ** 2 / (known[rows] ** 2).sum(axis=1, keepdims=True)
    # A limit changes slowly with the shots, so one serves all numbers within a few percent.
    levels, at = np.unique(
        np.floor(1.05 ** np.floor(np.log(shots.clip(1)) / np.log(1.05))), return_inverse=True
    )
    limits = [_limit(known, of_tables(random.multinomial(int(n), chances)), rows) for n in levels]
    return _nearest(known, asked) <= np.take(limits, at)


def _limit(known: Array, like: Array, rows: Array) -> float:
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


def packed(prints: Array | None) -> Any:
    """Fingerprints as JSON data."""
    return (
        None if prints is None else [len(prints), base64.b64encode(prints.astype("<f4")).decode()]
    )


def unpacked(stored: Any) -> Array:
    return np.frombuffer(base64.b64decode(stored[1]), "<f4").reshape(stored[0], -1).astype(float)
