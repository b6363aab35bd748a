"""Geometric series of a transfer matrix, `1 + T + T² + …`, to a few digits and at little cost."""

from typing import NamedTuple

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import krylov
from tfq_qcnn.physics.uniform import LEAK, Transfer


class Metric(NamedTuple):
    """That of Hilbert space, in which a change of a tensor counts by the weights to its right.

    Attributes:
        roots: The square root `(cells, bond, bond)` of each bond's density matrix plus a floor.
        inverses: Their inverses.
    """

    roots: Array
    inverses: Array

    @classmethod
    def of(cls, weights: Array, bases: Array, floor: float) -> "Metric":
        """From Schmidt `weights` `(cells, bond)`, and their vectors as the columns of `bases`."""
        roots, adjoints = np.sqrt(weights[:, None] + floor), bases.conj().mT
        return cls(bases * roots @ adjoints, bases / roots @ adjoints)


class Series:
    """Sums the powers of the transfer matrix between the left- and the right-canonical gauge.

    That has the spectrum of the plain one, but the length of a residual is what it does to the
    energy's gradient, even on the lightest Schmidt states. So single precision is enough.

    Attributes:
        metric: That of the tensors, or of some nearby.
        right: The right-canonical tensors `(cells, state, bond, bond)`, as far as it is their own.
        transfer: Between the left-canonical tensors and those.
    """

    def __init__(self, tensors: Array, metric: Metric) -> None:
        left, roots, inverses = map(krylov.single, (tensors, *metric))
        self.right = inverses[np.arange(-1, len(tensors) - 1), None] @ left @ roots[:, None]
        self.metric, self.transfer = metric, Transfer(left, self.right)
        self._centre = roots[-1].ravel() / np.linalg.norm(roots[-1])

    def from_left(self, source: Array, tolerance: float, leak: float = LEAK) -> Array:
        """A matrix on the last bond, summed with its images any number of periods to the right.

        The residual is shorter than `tolerance`, and each period loses the share `leak`.
        """
        return self._summed(self.transfer.from_left, source, tolerance, leak)

    def from_right(self, source: Array, tolerance: float, leak: float = LEAK) -> Array:
        """The same towards the left."""
        return self._summed(self.transfer.from_right, source, tolerance, leak)

    def _summed(self, step: krylov.Linear, source: Array, tolerance: float, leak: float) -> Array:
        flat = krylov.single(source).ravel()
        return krylov.series(step, flat, self._centre, tolerance, leak).reshape(source.shape)
