"""A guess at the inverse Hessian of a uniform state's energy, from one cell's Hamiltonian."""

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import krylov
from tfq_qcnn.physics.energies import Point

CHEAPEST = 8
"""No excitation is taken for cheaper than so many typical terms. The curvature learns the rest."""


def by_energies(point: Point, weights: Array, bases: Array, *, is_large: bool) -> krylov.Linear:
    """Divides each excitation by its energy, as in Davidson's method.

    Without it, a large term such as the Rydberg blockade sets the step for all the others. At a
    bond that `is_large`, it is worth its cost only if there is such a term.
    """
    cells, states, bond, _ = point.tensors.shape
    tensor = point.operator.tensor[..., 1:]
    if abs(tensor).sum(axis=(0, 2, 3)).max() < CHEAPEST * len(tensor) / 2 and is_large:
        return lambda gradient: gradient / CHEAPEST
    left = tensor.reshape(len(tensor), -1).T @ point.left.reshape(cells, len(tensor), -1)
    left = left.reshape(cells, states, states, -1, bond, bond).transpose(0, 3, 1, 4, 2, 5)
    left = left.reshape(cells, -1, states * bond, states * bond)
    unused = np.linalg.qr(point.matrices, "complete")[0][..., bond:]
    left = unused.conj().mT[:, None] @ left @ unused[:, None]
    right, own = point.right[:, 1:], point.matrices.conj().mT @ point.pull
    mean_field = np.einsum("cbkk,cbij->cij", right, left)

    def diagonal(matrices: Array, basis: Array) -> Array:
        return (basis.conj()[:, None] * (matrices @ basis[:, None])).sum(axis=2)

    rows, columns = np.linalg.eigh(mean_field)[1], bases
    gaps = diagonal(left, rows).mT @ diagonal(right, columns) - diagonal(own[:, None], columns)
    gaps /= weights[:, None] + 1e-14
    inverse, rows = 1 / abs(gaps).clip(CHEAPEST), unused @ rows
    to_rows, from_columns = rows.conj().mT, columns.conj().mT
    return lambda gradient: rows @ (to_rows @ gradient @ columns * inverse) @ from_columns
