"""Windows from measurements: classical shadows in any bases, or bit strings in one."""

import functools
import itertools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfq_qcnn.checks import Array, check_choice, check_count
from tfq_qcnn.datasets.examples import Examples
from tfq_qcnn.datasets.labels import read_labels, read_numbers
from tfq_qcnn.io import PathLike, read_arrays
from tfq_qcnn.io.snapshots import MISSING, read_shots
from tfq_qcnn.options import takes
from tfq_qcnn.states import mps
from tfq_qcnn.states.densities import nearest_states
from tfq_qcnn.states.order import PAULIS
from tfq_qcnn.states.windows import BASES, Places

WIDEST = 8

# What one qubit's record, X+, X-, Y+, Y-, Z+, Z- or nothing, says about I, X, Y and Z.
_SIGNS = np.vstack([np.ones(7), np.kron(np.eye(3, 4), [1, -1])[:, :7]])
_WINDOWS_AT_ONCE = 2**22

logger = logging.getLogger("tfq_qcnn")


@takes(Places)
def from_shadows(
    bits: Any, recipes: Any, labels: ArrayLike | None = None, window: int = 4, **options: Any
) -> Examples:
    """The window of each record of measurements.

    Each Pauli string is the mean over the shots that measured it, so the bases may be random,
    biased or chosen. Strings that some record never measured count as 0, and are listed in the
    result's `unmeasured`. The estimate is then moved to the nearest density matrix.

    Args:
        bits: `(records, shots, qubits)` as PennyLane's, a list of `(shots, qubits)` arrays of any
            sizes, or one. 0 is the outcome +1, and -1 or NaN is a missing qubit.
        recipes: 0, 1 or 2 for X, Y or Z, in the same form, or `"X"`, `"Y"` or `"Z"` for all bits.
        labels: Each record's class.
        window: The number of neighbouring spins, at most 8.

    >>> from_shadows([[0, 0], [1, 1]], "Z", window=1).unmeasured
    ('X', 'Y')
    """
    is_one = np.ndim(bits[0]) == 1
    bits = [bits] if is_one else bits
    recipes = [recipes] * len(bits) if is_one or isinstance(recipes, str) else recipes
    if len(recipes) != len(bits):
        raise ValueError(f"Expected recipes for {len(bits)} records, but got {len(recipes)}.")
    names = (f"record {index}" for index in itertools.count())
    found = _examples(zip(names, bits, recipes), window, Places.checked(options))
    return found if labels is None else found.labelled(read_labels(labels, len(found)))


@takes(Places)
def read_shadows(
    paths: PathLike | Sequence[PathLike],
    labels: ArrayLike | None = None,
    window: int = 4,
    *,
    basis: str = "Z",
    numbers: bool = False,
    **options: Any,
) -> Examples:
    """`from_shadows` for files, each of which is a record, or an array of them.

    Args:
        paths: Text with a shot a line, either as Huang, Kueng and Preskill's `Z 1 X -1` or as bits.
            Or an `.npy` file of bits, or an `.npz` file with `bits`, and perhaps `recipes` and
            `labels`. Arrays of shape `(records, shots, qubits)` are several records.
        labels: Each record's class, in place of any in the files.
        window: The number of neighbouring spins, at most 8.
        basis: That of files which name none.
        numbers: Whether the labels are numbers to learn, and not classes.
    """

    stored: list[Any] = []

    def records(path: PathLike) -> Iterator[tuple[str, Array, Any]]:
        if not os.fspath(path).lower().endswith((".npy", ".npz")):
            bits, recipes = read_shots(path)
            yield str(path), bits, basis if recipes is None else recipes
            return
        arrays = read_arrays(path)
        given: Any = arrays.pop("recipes", basis)
        stored.extend(np.atleast_1d(arrays.pop("labels", [])))
        if "bits" not in arrays and len(arrays) != 1:
            raise ValueError(f"Expected 'bits' in {path}, but it holds {list(arrays)}.")
        bits = arrays.get("bits", next(iter(arrays.values())))
        if np.ndim(given) == 3 and np.shape(given) != bits.shape:
            raise ValueError(f"Expected bits and recipes of one shape in {path}.")
        for at, one in enumerate(bits if bits.ndim == 3 else [bits]):
            name = f"{path}[{at}]" if bits.ndim == 3 else str(path)
            yield name, one, given[at] if np.ndim(given) == 3 else given

    files = [paths] if isinstance(paths, (str, os.PathLike)) else paths
    found = _examples(itertools.chain(*map(records, files)), window, Places.checked(options))
    labels = stored or None if labels is None else labels
    read = read_numbers if numbers else read_labels
    return found if labels is None else found.labelled(read(labels, len(found)))


def _examples(records: Iterable[tuple[str, Any, Any]], size: int, places: Places) -> Examples:
    check_count("window", size)
    if size > WIDEST:
        raise ValueError(f"Expected a window of at most {WIDEST} measured spins, but got {size}.")
    windows, shots, names, missed = [], [], [], np.zeros(4**size, bool)
    for name, bits, recipes in records:
        seen = _histogram(name, np.asarray(bits), recipes, size, places)
        sums, counts = (_on_each_qubit(table, seen, size) for table in (_SIGNS, abs(_SIGNS)))
        missed |= counts == 0
        names.append(name)
        # Windows that overlap are no separate shots.
        shots.append(max(counts[0] * places.stride / size, len(bits)))
        entries = _on_each_qubit(PAULIS.reshape(4, 4).T / 2, sums / counts.clip(1), size).reshape(
            [2] * 2 * size
        )
        matrix = entries.transpose(*range(0, 2 * size, 2), *range(1, 2 * size, 2))
        windows.append(nearest_states(matrix.reshape(1, 2**size, -1)))
    if not windows:
        raise ValueError("Expected at least one record, but got none.")
    unmeasured = tuple(
        map("".join, itertools.compress(itertools.product("IXYZ", repeat=size), missed))
    )
    if unmeasured:
        logger.warning(
            f"{len(unmeasured)} of {4**size - 1} Pauli strings were never measured in some record, "
            f"and count as 0: {', '.join(unmeasured[:8])}{', ...' * (len(unmeasured) > 8)}"
        )
    return Examples(
        np.concatenate(windows), unmeasured=unmeasured, shots=np.array(shots), names=np.array(names)
    )


def _histogram(name: str, bits: Array, recipes: Any, size: int, places: Places) -> Array:
    """How often each of the `7**size` records of a window came, over all shots and places."""
    if isinstance(recipes, str):
        check_choice("basis", recipes, BASES)
        recipes = list(BASES).index(recipes)
    if bits.ndim != 2 or not bits.size or np.shape(recipes) not in ((), bits.shape[1:], bits.shape):
        raise ValueError(
            f"Expected bits and recipes of shape (shots, qubits) in {name}, but got {bits.shape} "
            f"and {np.shape(recipes)}."
        )
    if bits.min() == MISSING and not (bits == 0).any():
        raise ValueError(
            f"Expected bits 0 and 1 in {name}, with -1 for a missing one, but got only 1 and -1. "
            "If those are eigenvalues, pass (1 - values) / 2."
        )
    recipes, qubits = np.broadcast_to(recipes, bits.shape), np.array(places.of(bits.shape[1], size))
    seen, step = np.zeros(7**size), max(_WINDOWS_AT_ONCE // bits.shape[1], 1)
    for first in range(0, len(bits), step):
        bit, recipe = bits[first : first + step], recipes[first : first + step]
        is_missing = (bit == MISSING) | (bit != bit)
        is_valid = is_missing | ((bit == 0) | (bit == 1)) & (
            (recipe == 0) | (recipe == 1) | (recipe == 2)
        )
        if not is_valid.all():
            raise ValueError(
                f"Expected bits of 0, 1 or -1 and recipes of 0, 1 or 2 in {name}, but shot "
                f"{first + is_valid.all(axis=1).argmin()} has others."
            )
        symbols = np.where(is_missing, 6, 2 * recipe + bit).astype(np.int32).T.copy()
        codes = functools.reduce(lambda code, at: 7 * code + symbols[at], qubits.T, 0)
        seen += np.bincount(np.ravel(codes), minlength=len(seen))
    return seen


def _on_each_qubit(matrix: Array, values: Array, size: int) -> Array:
    for _ in range(size):
        values = values.reshape(matrix.shape[1], -1).T @ matrix.T
    return values.ravel()


def simulate_shadows(states: Any, shots: int, seed: int = 0) -> tuple[Array, Array]:
    """Bits and random recipes `(records, shots, qubits)`, drawn from matrix product states."""
    check_count("shots", shots)
    random, batch = np.random.default_rng(seed), mps.checked(states)
    recipes = random.integers(3, size=(len(batch), shots, batch.shape[1]), dtype=np.int8)
    turns = np.array([*BASES.values()]).conj().mT / 2**0.5
    bits = [mps.sample(state, turns[own.T], shots, random) for state, own in zip(batch, recipes)]
    return np.array(bits), recipes
