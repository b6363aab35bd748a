"""The coordinates in which a descent takes its steps, around one point.

Near a transition, the Hessian of the energy has soft modes, whose curvature falls with the
correlation length. Each is a matrix on a bond, which acts on that many cells once the state is
left-canonical again. With such matrices as further coordinates, as in the additive multigrid
method (Bramble, Pasciak and Xu, Math. Comp. 55, 1), those modes are as stiff as any other.
"""

from typing import NamedTuple

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import krylov
from tfq_qcnn.physics.energies import Point
from tfq_qcnn.physics.preconditioner import CHEAPEST
from tfq_qcnn.physics.series import Metric, Series

# The residuals that the two sums may leave, over their sources. L-BFGS takes differences of the
# gradient, whose sum must therefore be the finer.
_GRADIENT_RESIDUAL, _STEP_RESIDUAL = 0.02, 0.2
# What the sums lose on each cell, which bounds them in a state of endless correlations.
_LEAK = 1e-3


class Path(NamedTuple):
    """The tensors change by `-t change (1 + t turn)` at the length `t`.

    Attributes:
        change: `(cells, state * bond, bond)`.
        turn: `(cells, bond, bond)`, or `None` for a straight path.
        slope: Half the rate at which the energy of a cell falls at first.
    """

    change: Array
    turn: Array | None
    slope: float

    def at(self, length: float) -> Array:
        if self.turn is None:
            return -length * self.change
        return -length * (self.change + self.change @ (length * self.turn))


class Chart:
    """Tangent vectors `(cells, state * bond, bond)`, in the `metric` of Hilbert space.

    Attributes:
        gradient: That of the energy, in these coordinates.
        gain: What a step is expected to gain, by the `local` preconditioner alone.
    """

    def __init__(self, point: Point, metric: Metric, local: krylov.Linear) -> None:
        self.point, self.metric, self._local = point, metric, local
        self.gradient = self._tangent = point.tangent(point.pull) @ metric.inverses
        self.gain = self._along(local(self._tangent))

    def preconditioned(self, vector: Array) -> Array:
        return self._local(vector)

    def transported(self, vector: Array) -> Array:
        """What a vector from the chart of a nearby point is in this one."""
        return self.point.tangent(vector)

    def path(self, vector: Array) -> Path:
        """Where a step against `vector` leads."""
        direction = self.point.tangent(vector)
        return Path(direction @ self.metric.inverses, None, self._along(direction))

    def _along(self, direction: Array) -> float:
        return float(np.vdot(self._tangent, direction).real) / len(direction)


class TwoLevelChart(Chart):
    """The same, with a matrix for the bond after each cell as `bond` further rows."""

    def __init__(self, point: Point, metric: Metric, local: krylov.Linear) -> None:
        super().__init__(point, metric, local)
        self._series, self._rows = Series(point.tensors, metric), self._tangent.shape[1]
        self.gradient = np.concatenate([self._tangent, self._forces_on_bonds()], 1)

    def preconditioned(self, vector: Array) -> Array:
        tensors, bonds = np.split(vector, [self._rows], 1)
        return np.concatenate([self._local(tensors), bonds / CHEAPEST], 1)

    def transported(self, vector: Array) -> Array:
        tensors, bonds = np.split(vector, [self._rows], 1)
        return np.concatenate([self.point.tangent(tensors), bonds], 1)

    def path(self, vector: Array) -> Path:
        """A soft mode is nearly a change of gauge, `G A G⁻¹`, which a straight path soon leaves."""
        tensors, bonds = np.split(vector, [self._rows], 1)
        direction = tensors + self._change_of_tensors(krylov.single(bonds))
        gauge = self.point.matrices.conj().mT @ direction
        direction -= self.point.matrices @ gauge
        inverses = self.metric.inverses
        return Path(direction @ inverses, gauge @ inverses, self._along(direction))

    def _forces_on_bonds(self) -> Array:
        """The gradient of the cells to the right of each bond, as that bond feels it.

        The nearest cell is left out, since its force may be stiff.
        """
        series, cells = self._series, len(self._tangent)
        gradient = krylov.single(self._tangent).reshape(series.right.shape)
        # Each of these is on the bond before its cell, and the sums are on the bond after.
        nearest = (series.right @ gradient.conj().mT).sum(axis=1)
        total = nearest[-1]
        for cell in reversed(range(cells - 1)):
            total = series.transfer.leftwards(total, cell) + nearest[cell]
        sums = np.empty_like(nearest)
        tolerance = _GRADIENT_RESIDUAL * float(np.linalg.norm(total))
        sums[-1] = series.from_right(total, tolerance, _LEAK * cells)
        for cell in reversed(range(1, cells)):
            sums[cell - 1] = series.transfer.leftwards(sums[cell], cell) + nearest[cell]
        return np.asarray((sums - np.roll(nearest, -1, axis=0)).conj().mT)

    def _change_of_tensors(self, bonds: Array) -> Array:
        """The adjoint of that: what matrices on the bonds do to left-canonical tensors."""
        series, cells = self._series, len(bonds)
        total = series.transfer.gathered(bonds)
        tolerance = _STEP_RESIDUAL * float(np.linalg.norm(total))
        sums = series.transfer.carried(series.from_left(total, tolerance, _LEAK * cells), bonds)
        sums -= np.roll(bonds, 1, axis=0)
        return np.asarray((sums[:, None] @ series.right).reshape(self._tangent.shape))
