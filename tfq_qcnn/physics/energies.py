"""The energy of a uniform state's tensors, and its gradient.

Both need the two infinite halves of the chain, which are sums of all powers of the transfer matrix.
"""

import math

import numpy as np
import scipy.linalg

from tfq_qcnn.checks import Array
from tfq_qcnn.physics.cells import RepeatingOperator
from tfq_qcnn.physics.series import Metric, Series
from tfq_qcnn.physics.uniform import LEAK, Transfer, UniformState, as_density

# Up to this bond dimension, factorising the transfer matrix is faster than GMRES.
_DENSE_BOND = 8
# The residuals of the two halves, over the root of the energy that must be resolved. That of the
# left half is a force on the soft modes, which a long correlation length amplifies.
_HALF_RESIDUAL, _DENSITY_RESIDUAL = 0.002, 0.3
_ROUNDING = 1e-16


def energy_of(operator: RepeatingOperator, state: UniformState) -> float:
    """The operator's mean value for each cell."""
    ended = np.roll(_left_blocks(operator, state.tensors)[0][:, -1], -1, axis=0)
    return float((ended.diagonal(0, 1, 2).real * state.weights).sum() / state.period)


def rough_energy(operator: RepeatingOperator, tensors: Array) -> float:
    """The same for left-canonical tensors in any basis, to about six digits."""
    cells, _, bond, _ = tensors.shape
    guesses = np.array([np.eye(bond) / bond, np.zeros((bond, bond))], tensors.dtype)
    metric = Metric.of(np.full((cells, bond), 1 / bond), np.eye(bond)[None], 0)
    return Point(operator, tensors, guesses, metric, 1e-6).energy


def _left_blocks(operator: RepeatingOperator, tensors: Array) -> tuple[Array, Array]:
    """What each channel holds to the left of each cell, and the same applied to the cell's tensor.

    Returns:
        `(cells, channels, bond, bond)` and `(cells, channels, state * bond, bond)`. The last
        channel holds only the strings that end on the cell before, and on the cell itself.
    """
    (cells, states, bond, _), size = tensors.shape, len(operator.tensor)
    forwards = operator.tensor.transpose(3, 1, 0, 2).reshape(size * states, -1)
    adjoints = tensors.reshape(cells, 1, -1, bond).conj().mT
    before = np.arange(-1, cells - 1)
    blocks = np.empty((cells, size, bond, bond), tensors.dtype)
    opened = np.empty((cells, size, states, bond, bond), tensors.dtype)
    applied = np.empty((cells, size, states * bond, bond), tensors.dtype)
    blocks[:, 0], opened[:, 0] = np.eye(bond), tensors
    for first, last in [*operator.layers, (size - 1, size)]:
        weights = forwards[first * states : last * states, : first * states]
        layer = weights @ opened[:, :first].reshape(cells, -1, bond**2)
        applied[:, first:last] = layer = layer.reshape(cells, -1, states * bond, bond)
        blocks[:, first:last] = layer = (adjoints @ layer)[before]
        if last < size:
            opened[:, first:last] = layer[:, :, None] @ tensors[:, None]
    return blocks, applied


class Point:
    """The energy of some tensors and, once asked for, its gradient.

    Args:
        operator: The Hamiltonian.
        tensors: Left-canonical ones `(cells, state, bond, bond)`.
        guesses: `(2, bond, bond)`, at the last density matrix and the first left Hamiltonian.
        metric: That of nearby tensors.
        resolution: The least difference of energy that matters.

    Attributes:
        densities: The density matrix `(cells, bond, bond)` of the bond after each cell.
        left: What each channel holds to the left of each cell. The last is the whole left half's
            Hamiltonian, less its mean.
    """

    def __init__(
        self,
        operator: RepeatingOperator,
        tensors: Array,
        guesses: Array,
        metric: Metric,
        resolution: float,
    ) -> None:
        self.operator, self.tensors = operator, tensors
        cells, _, bond, _ = tensors.shape
        self.matrices = tensors.reshape(cells, -1, bond)
        self.left, self._applied = _left_blocks(operator, tensors)
        # The strings that end on each cell, on the bond after it.
        transfer, ended = Transfer(tensors, tensors), self.left[np.arange(1 - cells, 1), -1]
        total = transfer.gathered(ended)
        if bond <= _DENSE_BOND:
            density, half, energy = _halves_by_factorising(tensors, total, guesses[0])
        else:
            series = Series(tensors, metric)
            density, half, energy = _halves_by_gmres(transfer, series, total, guesses, resolution)
        self.energy, self.guesses = energy / cells, np.array([density, half])
        self.densities = np.empty_like(ended)
        self.densities[-1], self.left[:, -1] = density, transfer.carried(half, ended)
        for cell in range(1, cells):
            self.densities[-1 - cell] = density = transfer.leftwards(density, -cell)

    def differentiate(self) -> None:
        """Sets `right`, the channels to the right of each cell, and `pull`, `∂E / ∂tensors*`."""
        tensors, size = self.tensors, len(self.operator.tensor)
        cells, states, bond, _ = tensors.shape
        backwards = self.operator.tensor.transpose(0, 1, 3, 2).reshape(size * states, -1)
        after, adjoints = np.arange(1 - cells, 1), tensors.conj().mT[:, None]
        self.right = np.empty_like(self.left)
        opened = np.empty_like(self._applied)
        self.right[:, -1], opened[:, -1] = self.densities, self.matrices @ self.densities
        for first, last in reversed(self.operator.layers):
            weights = backwards[first * states : last * states, last * states :]
            layer = weights @ opened[:, last:].reshape(cells, -1, bond**2)
            layer = (layer.reshape(cells, -1, states, bond, bond) @ adjoints).sum(axis=2)[after]
            self.right[:, first:last] = layer
            if first > 1:
                opened[:, first:last] = self.matrices[:, None] @ layer
        self._applied[:, -1] += (self.left[:, -1, None] @ tensors).reshape(cells, -1, bond)
        self.pull = (self._applied[:, 1:] @ self.right[:, 1:]).sum(axis=1)

    def two_cell_gradient(self, inverse_roots: Array) -> Array:
        """What the Hamiltonian makes of two cells, beyond the left Schmidt states between them."""
        cells, states, bond, _ = self.tensors.shape
        opened = self.matrices[:, None] @ (self.right[:, 1:] @ inverse_roots[:, None])
        weights = self.operator.tensor[1:, :, :, 1:].transpose(0, 1, 3, 2)
        ahead = weights.reshape(len(weights) * states, -1) @ opened.reshape(cells, -1, bond**2)
        ahead = np.roll(ahead, -1, axis=0).reshape(cells, -1, states, bond, bond)
        both = (self._applied[:, 1:, None] @ ahead).sum(axis=1)
        return self.tangent(both.swapaxes(1, 2).reshape(cells, states * bond, -1))

    def tangent(self, change: Array) -> Array:
        """The part of a change of `matrices` that is more than a change of gauge."""
        return change - self.matrices @ (self.matrices.conj().mT @ change)


def _halves_by_factorising(
    tensors: Array, total: Array, guess: Array
) -> tuple[Array, Array, float]:
    """The fixed point `r = T r`, the solution of `h = h T + total - e`, and `e = tr(total r)`."""
    cells, states, bond, _ = tensors.shape
    flat = tensors.reshape(cells, states, -1)
    steps = (flat.mT @ flat.conj()).reshape(cells, *[bond] * 4).swapaxes(2, 3)
    transfer, *others = steps.reshape(cells, bond**2, -1)
    for step in others:
        transfer = transfer @ step
    # Adding the trace, times the guess, makes `1 - T` regular and keeps both solutions.
    matrix = -transfer
    matrix.reshape(-1)[:: bond**2 + 1] += 1 + LEAK
    matrix[:, :: bond + 1] += guess.reshape(-1, 1)
    factorise, solve = scipy.linalg.get_lapack_funcs(("getrf", "getrs"), (matrix,))
    factors = factorise(matrix)[:2]
    density = as_density(solve(*factors, guess.ravel())[0].reshape(bond, bond))
    energy = float(np.vdot(total, density).real)
    target = total.ravel().copy()
    target[:: bond + 1] -= energy
    return density, solve(*factors, target, trans=2)[0].reshape(bond, bond), energy


def _halves_by_gmres(
    transfer: Transfer, series: Series, total: Array, guesses: Array, resolution: float
) -> tuple[Array, Array, float]:
    """The same. Its energy is corrected by both residuals, and errs only by their product."""
    (density, half), bond = guesses, len(total)
    root, inverse = series.metric.roots[-1], series.metric.inverses[-1]
    tolerance = math.sqrt(resolution + _ROUNDING)
    residual = transfer.from_right(density.ravel()).reshape(bond, bond) - density
    change = root @ series.from_right(inverse @ residual, _DENSITY_RESIDUAL * tolerance)
    density = as_density(density + change)
    residual = total + transfer.from_left(half.ravel()).reshape(bond, bond) - half
    source = residual @ root - np.vdot(density, residual).real * root
    half = half + series.from_left(source, _HALF_RESIDUAL * tolerance) @ inverse
    half = (half + half.conj().T) / 2
    residual = total + transfer.from_left(half.ravel()).reshape(bond, bond) - half
    return density, half, np.vdot(density, residual).real
