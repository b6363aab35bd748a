"""Uniform matrix product states: a few tensors `[cells, state, left, right]` that repeat for ever.

All are left-canonical, `Σ_s A[s]† A[s] = 1`, so all that lies to the left traces out to 1.
Vanderstraeten, Haegeman and Verstraete review them in arXiv:1810.07006.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import krylov

NEGLIGIBLE = 1e-9
"""A Schmidt state of less weight hardly counts in the energy, so its tensor is mostly noise."""
LEAK = 1e-10
"""Added to `1 - T`, which has more than one null vector in a sum of distinct states."""

_DENSITY_TOLERANCE = 1e-11


class Transfer:
    """The transfer matrix of one period, between a `bra` and a `ket` of as many cells."""

    def __init__(self, bra: Array, ket: Array) -> None:
        cells, states, self.rows, _ = bra.shape
        self.columns, self._tensors = ket.shape[2], (bra, ket)
        # With the left bond first, each half of a step is one product of matrices.
        wide_bra, wide_ket = (np.ascontiguousarray(t.swapaxes(1, 2)) for t in (bra.conj(), ket))
        self._bras = list(wide_bra.reshape(cells, self.rows * states, -1).mT)
        self._kets = list(wide_ket.reshape(cells, self.columns, -1))
        self._backwards = [
            (tall.reshape(self.columns * states, -1), wide.reshape(self.rows, -1).T)
            for tall, wide in zip(wide_ket, wide_bra)
        ]

    def rightwards(self, matrix: Array, cell: int) -> Array:
        """`Σ_s bra[s]† matrix ket[s]`."""
        return self._bras[cell].dot(matrix.dot(self._kets[cell]).reshape(-1, self.columns))

    def leftwards(self, matrix: Array, cell: int) -> Array:
        """`Σ_s ket[s] matrix bra[s]†`."""
        ket, bra = self._backwards[cell]
        return ket.dot(matrix).reshape(self.columns, -1).dot(bra)

    def gathered(self, sources: Array) -> Array:
        """The sum of a matrix on the bond after each cell, each taken rightwards to the last."""
        total = sources[0]
        for cell in range(1, len(sources)):
            total = self.rightwards(total, cell) + sources[cell]
        return np.asarray(total)

    def carried(self, first: Array, sources: Array) -> Array:
        """The matrix before each cell, as the `first` moves right and takes those `sources` in."""
        sums = [first]
        for cell, source in enumerate(sources[:-1]):
            sums.append(self.rightwards(sums[-1], cell) + source)
        return np.array(sums)

    def _in_precision_of(self, vector: Array) -> "Transfer":
        is_too_fine = krylov.is_single(vector) and not krylov.is_single(self._kets[0])
        return self._single if is_too_fine else self

    @functools.cached_property
    def _single(self) -> "Transfer":
        return Transfer(*map(krylov.single, self._tensors))

    def from_left(self, vector: Array) -> Array:
        """Takes a flat matrix through the whole period, in its own precision."""
        own = self._in_precision_of(vector)
        matrix = vector.reshape(self.rows, self.columns)
        for cell in range(len(self._kets)):
            matrix = own.rightwards(matrix, cell)
        return matrix.ravel()

    def from_right(self, vector: Array) -> Array:
        own = self._in_precision_of(vector)
        matrix = vector.reshape(self.columns, self.rows)
        for cell in reversed(range(len(self._kets))):
            matrix = own.leftwards(matrix, cell)
        return matrix.ravel()


def overlap(bra: Array, ket: Array) -> tuple[complex, Array]:
    """The overlap of two states over one period, and the matrix between their bonds.

    Its modulus is 1 only if they are the same state, and the matrix is then unitary.
    """
    transfer = Transfer(bra, ket)
    start = _anything(transfer.rows * transfer.columns, np.result_type(bra, ket))
    value, vector = krylov.leading(transfer.from_left, start, 1e-5)
    return value, vector.reshape(transfer.rows, -1) * math.sqrt(transfer.rows)


def _anything(size: int, dtype: np.dtype) -> Array:
    return np.sin(np.arange(1, size + 1) ** 2).astype(dtype)


def isometries(tensors: Array) -> Array:
    """Left-canonical tensors by Gram and Schmidt, which changes the first columns least."""
    unitary, triangle = np.linalg.qr(tensors.reshape(len(tensors), -1, tensors.shape[3]))
    signs = np.where(triangle.diagonal(0, 1, 2).real < 0, -1, 1)
    return np.asarray((unitary * signs[:, None]).reshape(tensors.shape))


@dataclass(frozen=True, eq=False)
class UniformState:
    """A state in the basis of its Schmidt vectors.

    Attributes:
        tensors: `(cells, state, bond, bond)`.
        weights: The Schmidt weights `(cells, bond)` to the right of each cell, the largest first.
    """

    tensors: Array
    weights: Array

    @classmethod
    def of(cls, tensors: Array, density: Array | None = None) -> "UniformState":
        """The state of left-canonical tensors, from a guess at the `density` after the last."""
        cells, _, bond, _ = tensors.shape
        transfer = Transfer(tensors, tensors)
        guess = np.eye(bond) / bond if density is None else density
        densities = np.empty((cells, bond, bond), tensors.dtype)
        matrix = _fixed_point(transfer, guess.astype(tensors.dtype))
        for cell in reversed(range(cells)):
            densities[cell], matrix = matrix, transfer.leftwards(matrix, cell)
        weights, bases = np.linalg.eigh(densities)
        weights, bases = weights[:, ::-1].clip(0), bases[..., ::-1]
        turned = np.roll(bases, 1, axis=0).conj().mT[:, None] @ tensors @ bases[:, None]
        return cls(turned, weights / weights.sum(axis=1, keepdims=True))

    @property
    def period(self) -> int:
        """The number of cells."""
        return len(self.tensors)

    @property
    def bond(self) -> int:
        return int(self.tensors.shape[2])

    @property
    def least_weight(self) -> float:
        """That of the last Schmidt state at the fullest cut. What the bond discards is less."""
        return float(self.weights[:, -1].max())

    @property
    def entropy(self) -> float:
        """The entanglement entropy of half the chain, as a mean over the cuts."""
        return float(-(self.weights * np.log(self.weights.clip(1e-300))).sum() / self.period)

    @functools.cached_property
    def significant(self) -> Array:
        """The tensors without their negligible Schmidt states."""
        is_kept = self.weights > NEGLIGIBLE
        bond = is_kept.sum(axis=1).max()
        both = np.roll(is_kept, 1, axis=0)[:, None, :, None] & is_kept[:, None, None, :]
        return np.where(both, self.tensors, 0)[..., :bond, :bond]

    @functools.cached_property
    def slowest_mode(self) -> tuple[complex, Array]:
        """The second eigenvalue of the transfer matrix of one period, and its left eigenvector."""
        tensors = self.significant
        bond, transfer = tensors.shape[2], Transfer(tensors, tensors)
        identity, weights = np.eye(bond).ravel(), self.weights[-1, :bond]

        def connected(vector: Array) -> Array:
            return transfer.from_left(vector - (vector[:: bond + 1] @ weights) * identity)

        value, vector = krylov.leading(connected, _anything(bond**2, tensors.dtype), 1e-4)
        return value, vector.reshape(bond, bond)

    @property
    def correlation_length(self) -> float:
        """In cells."""
        return -self.period / math.log(min(max(abs(self.slowest_mode[0]), 1e-300), 1 - 1e-12))

    def windows(self, n_cells: int) -> Array:
        """The density matrix of `n_cells` neighbours from each cell on, `(cells, rows, rows)`."""
        kets = self.tensors
        for step in range(1, n_cells):
            kets = kets[:, :, None] @ np.roll(self.tensors, -step, axis=0)[:, None]
            kets = kets.reshape(self.period, -1, self.bond, self.bond)
        roots = np.sqrt(np.roll(self.weights, 1 - n_cells, axis=0))
        kets = (kets * roots[:, None, None]).reshape(self.period, kets.shape[1], -1)
        return np.asarray(kets @ kets.conj().mT)

    def repeated(self, times: int) -> "UniformState":
        tensors = np.tile(self.tensors, (times, 1, 1, 1))
        return UniformState(tensors, np.tile(self.weights, (times, 1)))

    def shifted(self, cells: int) -> "UniformState":
        return UniformState(np.roll(self.tensors, cells, 0), np.roll(self.weights, cells, 0))

    def folded(self, period: int) -> "UniformState":
        """The state of the first `period` cells, for one that repeats after them already."""
        _, matrix = overlap(np.roll(self.tensors, -period, axis=0), self.tensors)
        if np.isrealobj(self.tensors):
            matrix = (matrix / np.sign(matrix.ravel()[abs(matrix).argmax()])).real
        roots = np.sqrt(self.weights[-1].clip(NEGLIGIBLE**2))
        outer, _, inner = np.linalg.svd(matrix * roots)
        tensors = self.tensors[:period].copy()
        tensors[-1] = tensors[-1] @ outer @ inner
        return UniformState.of(tensors, np.diag(self.weights[-1]))


def _fixed_point(transfer: Transfer, guess: Array) -> Array:
    """The density matrix that the transfer matrix leaves as it is, from a `guess` of trace 1."""
    residual = transfer.from_right(guess.ravel()) - guess.ravel()
    trace = np.eye(len(guess)).ravel() / math.sqrt(len(guess))
    change = krylov.series(transfer.from_right, residual, trace, _DENSITY_TOLERANCE, LEAK)
    return as_density(guess + change.reshape(guess.shape))


def as_density(matrix: Array) -> Array:
    """Its Hermitian part, with the trace 1."""
    return np.asarray((matrix + matrix.conj().T) / (2 * matrix.trace().real))
