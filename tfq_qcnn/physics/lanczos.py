"""The Lanczos method on many Hamiltonians at once.

Lanczos converges to the projection of its start onto the lowest eigenspace, which makes the
result definite even where that space is degenerate. To form the vector, it replays what did not
fit in memory of its recurrence.
"""

import numpy as np
import scipy.sparse
from scipy.linalg.lapack import dpttrf, dpttrs, dstebz

from tfq_qcnn.checks import Array

TOLERANCE = 1e-11
"""The residual at which to stop, for a Hamiltonian whose Pauli weights sum to 1."""

_KEPT_BYTES = 2**25
_FIRST_CHECK, _CHECK_EVERY, _MAX_STEPS = 24, 12, 20_000
# A Ritz value is above the lowest eigenvalue by less than this many residuals, unless the start
# is that many times closer to the next eigenvector.
_MARGIN = 1000


class Hamiltonians:
    """One block-diagonal matrix from `data [points, rows, entries]`, which share a pattern."""

    def __init__(self, data: Array, columns: Array) -> None:
        self._data = data
        size, width = data.shape[0] * data.shape[1], data.shape[2]
        starts = np.arange(0, data.size + 1, width, dtype=np.int32)
        parts = (data.ravel(), columns[: data.size], starts)
        self._matrix = scipy.sparse.csr_array(parts, (size, size))

    def select(self, points: Array) -> "Hamiltonians":
        if len(points) == len(self._data):
            return self
        return Hamiltonians(self._data[points], self._matrix.indices)

    def __matmul__(self, vectors: Array) -> Array:
        return (self._matrix @ vectors.ravel()).reshape(vectors.shape)

    def dense(self) -> Array:
        count, size, _ = self._data.shape
        return (self._matrix @ np.tile(np.eye(size), (count, 1))).reshape(count, size, size)


class Lanczos:
    """Lowest eigenvalues of `hamiltonians`, from the start vectors `[points, dimension]`."""

    def __init__(self, hamiltonians: Hamiltonians, start: Array, ceilings: Array) -> None:
        """Gives up on a point once its lowest eigenvalue is clearly above its ceiling."""
        self._hamiltonians, self._start = hamiltonians, start / _norm(start)
        self.energies = np.full(len(start), np.inf)
        self._weights: dict[int, Array] = {}
        self._coefficients: list[Array] = []
        self._kept: list[tuple[Array, Array]] = []

        live = np.arange(len(start))
        vector, previous, beta = self._start, self._start, np.zeros((len(start), 1))
        for step in range(1, _MAX_STEPS):
            if step * start.nbytes <= _KEPT_BYTES:
                self._kept.append((live, vector))
            ahead = hamiltonians @ vector
            ahead -= beta * previous
            alpha = _dot(vector, ahead)
            ahead -= alpha * vector
            beta = _norm(ahead)
            self._coefficients.append(np.zeros((2, len(start), 1)))
            self._coefficients[-1][:, live] = alpha, beta
            due = step >= _FIRST_CHECK and step % _CHECK_EVERY == 0
            checked = live if due else live[beta[:, 0] < TOLERANCE]
            if len(checked):
                going = np.flatnonzero(~np.isin(live, self._finished(checked, ceilings)))
                if not len(going):
                    return
                hamiltonians = hamiltonians.select(going)
                live, beta, vector, ahead = live[going], beta[going], vector[going], ahead[going]
            ahead *= 1 / beta
            previous, vector = vector, ahead
        raise RuntimeError(f"The eigensolver did not converge in {_MAX_STEPS} steps.")

    def _finished(self, points: Array, ceilings: Array) -> list[int]:
        alphas, betas = np.concatenate(self._coefficients, axis=2)
        finished = []
        for point in points.tolist():
            energy, weights = _lowest(alphas[point], betas[point, :-1])
            residual = abs(weights[-1]) * betas[point, -1]
            if residual < TOLERANCE or energy - _MARGIN * residual > ceilings[point]:
                self.energies[point], self._weights[point] = energy, weights
                finished.append(point)
        return finished

    def vectors(self, points: Array) -> Array:
        """The normalised eigenvectors `[len(points), dimension]`."""
        found = [self._weights[point] for point in points.tolist()]
        weights = np.zeros((max(map(len, found)), len(found), 1))
        for place, values in enumerate(found):
            weights[: len(values), place, 0] = values
        hamiltonians = self._hamiltonians.select(points)
        vector = previous = self._start[points]
        total, beta = weights[0] * vector, np.zeros((len(points), 1))
        for step, (weight, (alphas, betas)) in enumerate(zip(weights[1:], self._coefficients), 1):
            before, beta = beta, betas[points]
            if step < len(self._kept):
                # A point that had finished by then has no weight, so any row serves for it.
                live, kept = self._kept[step]
                ahead = kept[np.searchsorted(live[:-1], points)]
            else:
                ahead = hamiltonians @ vector
                ahead -= before * previous
                ahead -= alphas[points] * vector
                ahead *= np.divide(1, beta, out=np.zeros_like(beta), where=beta >= TOLERANCE)
            previous, vector = vector, ahead
            total += weight * vector
        total /= _norm(total)
        residuals = _norm(hamiltonians @ total - self.energies[points, None] * total)
        if not (residuals < 100 * TOLERANCE).all():
            raise RuntimeError("The eigensolver lost accuracy while forming a ground state.")
        return total


def _dot(left: Array, right: Array) -> Array:
    # Unlike BLAS, einsum starts no threads beside ours, and sums in one order on any machine.
    return np.einsum("ij,ij->i", left.conj(), right).real[:, None]


def _norm(vectors: Array) -> Array:
    return np.sqrt(_dot(vectors, vectors))


def _lowest(diagonal: Array, beside: Array) -> tuple[float, Array]:
    """The lowest eigenpair of a tridiagonal matrix, without the overhead of SciPy's wrapper."""
    if len(diagonal) == 1:
        return diagonal[0], np.ones(1)
    energy = dstebz(diagonal, beside, 2, 0, 0, 1, 1, 0, "E")[1][0]
    # Rounding can make copies of an eigenvalue. Inverse iteration from the start keeps their
    # mixture the start's projection.
    factors = dpttrf(diagonal - (energy - TOLERANCE / 10), beside)[:2]
    weights = np.eye(1, len(diagonal))[0]
    for _ in range(3):
        weights = dpttrs(*factors, weights)[0]
    return energy, weights / np.sqrt(weights @ weights)
