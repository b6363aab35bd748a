"""Linear problems of transfer matrices, which are only ever applied and never written out."""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse.linalg

from tfq_qcnn.checks import Array

Linear = Callable[[Array], Array]

_RESTART, _MOST_RESTARTS = 80, 5
_SINGLE_PRECISION, _SINGLE_DIGITS = 48**2, 1e-4
# Up to this size, a dense eigensolver is faster than ARPACK.
_DENSE = 16
# Below this residual, one pass of Gram and Schmidt no longer keeps the basis orthogonal.
_ORTHOGONAL = 0.02


def is_single(array: Array) -> bool:
    return array.dtype.char in "fF"


def single(array: Array) -> Array:
    """The same in single precision."""
    return array.astype(np.complex64 if np.iscomplexobj(array) else np.float32, copy=False)


def series(step: Linear, source: Array, fixed: Array, tolerance: float, leak: float) -> Array:
    """The `x` with `(1 + leak) x - step(x) ≈ source`, by Saad and Schultz's GMRES.

    SciPy's spends ten times as long on a step as these small matrices do. A large problem is solved
    by corrections in single precision, which `step` must keep.

    Args:
        step: A contraction, of which this sums all powers.
        source: A flat matrix.
        fixed: A unit vector that `step` or its adjoint leaves as it is. All parts along it are
            dropped, since their sum has no end.
        tolerance: The length of the residual that is left.
        leak: What each power loses.
    """
    solution, residual = np.zeros_like(source), source.copy()
    for _ in range(_MOST_RESTARTS):
        residual -= np.vdot(fixed, residual) * fixed
        norm = math.sqrt(np.vdot(residual, residual).real)
        if norm <= tolerance:
            break
        first, wanted = residual / norm, tolerance / norm
        if len(source) >= _SINGLE_PRECISION:
            first = single(first)
        reachable = max(wanted, _SINGLE_DIGITS) if is_single(first) else wanted
        correction, is_solved = _cycle(step, first, fixed, reachable, 1 + leak)
        solution += norm * correction.astype(solution.dtype, copy=False)
        if is_solved and reachable == wanted:
            break
        residual = source + step(solution) - (1 + leak) * solution
    return solution


def _cycle(
    step: Linear, first: Array, fixed: Array, tolerance: float, shift: float
) -> tuple[Array, bool]:
    """Arnoldi's basis for `step` is also that for `shift - step`, which this inverts."""
    basis = np.empty((_RESTART + 2, len(first)), first.dtype)
    columns = np.zeros((_RESTART, _RESTART + 1), np.result_type(first, float))
    # The residual is one over the length of the Hessenberg matrix's left null vector.
    null, length = np.ones(_RESTART + 1, columns.dtype), 1.0
    basis[0], basis[1] = fixed, first
    for size, column in enumerate(columns, 1):
        known, ahead = basis[: size + 1], step(basis[size])
        overlaps = known.dot(ahead.conj()).conj()
        ahead -= overlaps.dot(known)
        if length > _ORTHOGONAL**-2:
            ahead -= known.dot(ahead.conj()).conj().dot(known)
        norm = math.sqrt(np.vdot(ahead, ahead).real) + 1e-15
        column[:size], column[size] = overlaps[1:], norm
        column[size - 1] -= shift
        null[size] = entry = -null[:size].dot(column[:size]) / norm
        length += abs(entry) ** 2
        if is_solved := length * tolerance**2 > 1:
            break
        np.divide(ahead, norm, out=basis[size + 1])
    reached = null[:size].conj() / length
    reached[0] -= 1
    weights = np.linalg.solve(columns[:size, :size].T, reached)
    return weights.astype(first.dtype) @ known[1:], is_solved


def leading(apply: Linear, start: Array, tolerance: float) -> tuple[complex, Array]:
    """The eigenvalue of largest modulus and its eigenvector, by Arnoldi's method from `start`."""
    size = len(start)
    if size <= _DENSE:
        values, vectors = np.linalg.eig(
            np.transpose([*map(apply, np.eye(size, dtype=start.dtype))])
        )
    elif not np.linalg.norm(apply(start)) > 1e-12 * np.linalg.norm(start):
        return 0, start
    else:
        operator = scipy.sparse.linalg.LinearOperator((size, size), apply, dtype=start.dtype)
        try:
            values, vectors = scipy.sparse.linalg.eigs(
                operator, 1, v0=start, ncv=min(size, 20), tol=tolerance, maxiter=100
            )
        except scipy.sparse.linalg.ArpackError:
            return _power_method(apply, start)
    best = np.argmax(abs(values))
    return complex(values[best]), vectors[:, best]


def _power_method(apply: Linear, vector: Array) -> tuple[complex, Array]:
    """A rough answer where ARPACK has none: many eigenvalues are as large, or all are nearly 0."""
    for _ in range(100):
        vector = apply(vector / (np.linalg.norm(vector) or 1))
    return complex(np.linalg.norm(vector)), vector
