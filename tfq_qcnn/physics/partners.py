"""Averages a window over a chain's symmetries, whichever of them the solver happened to break."""

import functools
from collections import defaultdict
from typing import Any

import numpy as np
import scipy.linalg

from tfq_qcnn.checks import Array
from tfq_qcnn.physics.paulis import LETTERS, Pauli, PauliSum, commutant

PERIOD = 12
"""Symmetries are sought among those that repeat within this many sites."""

_HERMITIAN = LETTERS[1:] * np.array([1, 1, -1j])[:, None, None]
_ROUNDS = 30


def symmetrised(window: Array, strings: PauliSum, n_qubits: int, stride: int) -> Array:
    """The mean over all partners, for the chain that repeats `strings` every `stride` sites."""
    size, is_real = len(window).bit_length() - 1, np.isrealobj(window)
    spelt = {
        tuple(
            (site + shift, letter)
            for site, letter in enumerate(string.letters(n_qubits)[0])
            if letter
        ): weight
        for string, weight in strings.items()
        for shift in range(0, PERIOD, stride)
    }
    for flip in _flips(list(spelt)):
        *letters, conjugates = flip.letters(PERIOD + 1)[0]
        matrix = functools.reduce(np.kron, LETTERS[letters[:size]])
        window = (window + matrix @ (window.conj() if conjugates % 2 else window) @ matrix.T) / 2
    # The mean over a rotation drops what joins states of different charge. Over rotations that do
    # not commute, taking those means in turn converges to the mean over all.
    charges = [np.linalg.eigh(_summed(axes[:size])) for axes in _rotations(spelt)]
    for _ in range(_ROUNDS if len(charges) > 1 else 1):
        for values, basis in charges:
            same = abs(values - values[:, None]) < 1e-7
            window = basis @ (basis.conj().T @ window @ basis * same) @ basis.conj().T
    return window.real if is_real else window


def _flips(strings: list[tuple[tuple[int, int], ...]]) -> list[Pauli]:
    """The Pauli symmetries. X on one more qubit says that complex conjugation goes with them."""
    folded = set()
    for string in strings:
        x = z = 0
        for site, letter in string:
            x ^= (letter & 1) << PERIOD - site % PERIOD
            z ^= (letter >> 1) << PERIOD - site % PERIOD
        # Conjugation changes the sign of each Y, which a Z on that qubit stands for.
        folded.add(Pauli(x, z | sum(letter == 3 for _, letter in string) % 2))
    return commutant(folded, PERIOD + 1)


def _rotations(strings: dict[tuple[tuple[int, int], ...], float]) -> Array:
    """Axes `(symmetries, PERIOD, 3)` about which all spins can turn without changing the energy."""
    changes: dict[tuple[tuple[int, int], ...], Array] = defaultdict(lambda: np.zeros((PERIOD, 3)))
    for string, weight in strings.items():
        for place, (site, letter) in enumerate(string):
            for axis in {1, 2, 3} - {letter}:
                # The letters 1, 2, 3 are X, Z, Y. Their cyclic order fixes the commutator's sign.
                turned = (*string[:place], (site, letter ^ axis), *string[place + 1 :])
                changes[turned][site % PERIOD, axis - 1] += weight * (
                    1 if (letter - axis) % 3 == 1 else -1
                )
    rows = np.reshape([*changes.values()], (-1, 3 * PERIOD))
    values, vectors = scipy.linalg.eigh(rows.T @ rows)
    return vectors[:, values < 1e-14 * values[-1]].T.reshape(-1, PERIOD, 3)


def _summed(axes: Array) -> Any:
    """The sum of each site's spin along its axis."""
    spins = np.tensordot(axes, _HERMITIAN, 1)
    return sum(
        np.kron(np.kron(np.eye(2**site), spin), np.eye(2 ** (len(spins) - site - 1)))
        for site, spin in enumerate(spins)
    )
