"""Thermal states of small systems, by diagonalising them whole."""

from collections.abc import Sequence

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics.paulis import PauliSum
from tfq_qcnn.physics.sectors import sectors

MOST_QUBITS = 12


def solve(
    terms: Sequence[PauliSum], n_qubits: int, temperature: float, couplings: Array
) -> tuple[Array, Array]:
    """`exp(-H / temperature)` with trace 1, and the mean energy, at each point."""
    values, vectors = np.linalg.eigh(
        sectors(terms, [], n_qubits)[0].hamiltonians(couplings).dense()
    )
    chances = np.exp((values[:, :1] - values) / temperature)
    chances /= chances.sum(axis=1, keepdims=True)
    return vectors * chances[:, None] @ vectors.conj().mT, (chances * values).sum(axis=1)
