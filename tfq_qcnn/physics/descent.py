"""Minimises the energy of a uniform state, at a larger bond dimension than it starts with.

The method is L-BFGS on the Grassmann manifold of left-canonical tensors (Hauru, Van Damme and
Haegeman, arXiv:2007.03638). Unlike infinite DMRG or VUMPS it lowers the energy at every step, so
it cannot cycle in a frustrated or an incommensurate phase, and its energy is always an upper bound.
"""

import collections
import itertools
import math
from typing import NamedTuple

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import preconditioner, widening
from tfq_qcnn.physics.cells import RepeatingOperator
from tfq_qcnn.physics.charts import Chart, Path, TwoLevelChart
from tfq_qcnn.physics.curvature import Curvature
from tfq_qcnn.physics.energies import Point, energy_of
from tfq_qcnn.physics.series import Metric
from tfq_qcnn.physics.uniform import UniformState

SMALL_BOND = 16
"""Up to this bond dimension, the calls cost more than the arithmetic, so many plain steps are best.
Beyond it, new states are chosen and each step is preconditioned, which takes a third as many."""
SETTLED_SHARE = 0.03
"""The descent ends once a few steps gain less than this share of the least Schmidt weight.
The bond dimension itself costs ten to a thousand times that weight in energy."""
FINEST = 3e-9
"""The gain that ends it however small that weight is, in units of a typical term. Beyond a small
bond dimension it falls as the fourth power, as the error of a critical chain does."""
MOST_STEPS = 600

# The number of those steps, at a small bond dimension and at a large one.
_PATIENCE, _LARGE_PATIENCE = 5, 3
# Where only the energy counts, they may gain so many least weights, if that is also less than this
# share of all that the larger bond has gained. The error is then about a tenth above its least.
_ENERGY_WEIGHTS, _ENERGY_SHARE = 100, 0.05
# A rival gives up once it would need this many times its last gain to draw level.
_HOPE = 30
# So many steps are taken halfway to a large bond, where they cost a third.
_STEPS_HALFWAY = 8
_STEPS_A_PRECONDITIONER = 5
# The metric's floor over the expected gain. States that are added at random need the higher one.
_TRUST, _LARGE_TRUST = 0.3, 0.003
_LIGHTEST = 1e-13
_ROUNDING = 1e-14
_MOST_TRIES = 6
# A step that is cut below this length shows a misleading curvature, and not a near minimum.
_SHORT = 0.1


class Minimum(NamedTuple):
    """A state, its energy a cell, each channel's part of that, and what the last steps gained."""

    state: UniformState
    energy: float
    parts: Array | float = 0.0
    energy_change: float = 0.0
    is_converged: bool = True


def minimised(
    operator: RepeatingOperator,
    start: UniformState,
    bond: int,
    to_beat: float = math.inf,
    *,
    is_thorough: bool = False,
) -> Minimum:
    """The nearest minimum at `bond`, or a rough one if that is not going `to_beat` an energy.

    A large bond means long correlations, with which the entropy and any order relax long after the
    energy has. Only a descent that `is_thorough` waits for them.
    """
    gain, is_large = min(start.least_weight, 1e-3), bond > SMALL_BOND
    descent = _Descent(operator, start if is_large else widening.at_random(start, bond), gain)
    first_energy, patience = descent.point.energy, _PATIENCE
    if is_large:
        descent, patience = _widened_in_halves(descent, bond), _LARGE_PATIENCE
    finest = FINEST * min(SMALL_BOND / bond, 1) ** 4
    energies = collections.deque([descent.point.energy], patience + 1)
    for step in itertools.count():
        gained = abs(energies[0] - energies[-1])
        least_weight = descent.weights[:, -1].max()
        enough = max(SETTLED_SHARE * least_weight, finest)
        if is_large and not is_thorough:
            share = _ENERGY_SHARE * (first_energy - energies[-1])
            enough = max(enough, min(_ENERGY_WEIGHTS * least_weight, share))
        is_slow = gained < max(enough, (energies[-1] - to_beat) / _HOPE)
        if (len(energies) > patience and is_slow) or step == MOST_STEPS:
            break
        length = descent.step()
        if 0 < length < _SHORT:
            energies.pop()
        energies.append(descent.point.energy)
    point = descent.point
    state = UniformState.of(point.tensors, point.guesses[0])
    parts = np.einsum("cbij,cbji->b", np.roll(point.left, -1, 0)[:, 1:-1], point.right[:, 1:-1])
    energy = energy_of(operator, state)
    return Minimum(state, energy, parts.real / state.period, gained, gained < enough)


def _widened_in_halves(descent: "_Descent", bond: int) -> "_Descent":
    """The second half of the new states can then follow from the first."""
    halfway = round(math.sqrt(descent.bond * bond))
    if descent.bond < halfway < bond:
        descent = descent.widened(halfway)
        for _ in range(_STEPS_HALFWAY):
            descent.step()
    return descent.widened(bond) if descent.bond < bond else descent


class _Descent:
    """L-BFGS at one bond dimension, in the `Metric` of Hilbert space.

    Its weights are floored by the gain still expected, which makes a trust region.

    Args:
        operator: The Hamiltonian.
        start: The first state.
        gain: What the first step is expected to gain.
        half: A guess at the left half's Hamiltonian `(bond, bond)`.
        scale: That of the preconditioner, as far as it is known.

    Attributes:
        point: The lowest so far, with its gradient.
        weights: Its Schmidt weights `(cells, bond)`, the largest first.
    """

    def __init__(
        self,
        operator: RepeatingOperator,
        start: UniformState,
        gain: float,
        half: Array | None = None,
        scale: float = 1.0,
    ) -> None:
        self.bond, self._gain = start.bond, gain
        self._is_large = start.bond > SMALL_BOND
        tensors = start.tensors.astype(np.result_type(start.tensors, operator.tensor))
        density = np.diag(start.weights[-1])
        guesses = np.array([density, 0 * density if half is None else half], tensors.dtype)
        metric = self._metric(start.weights, np.eye(start.bond)[None])
        self._arrive(Point(operator, tensors, guesses, metric, gain))
        self._curvature, self._n_steps = Curvature(scale), 0
        self._last: tuple[Array, Array] | None = None

    def widened(self, bond: int) -> "_Descent":
        """A descent from the same state, with room for more Schmidt states."""
        state, gain = widening.where_needed(self.point, self.weights, self._bases, bond)
        half = self._bases[-1].conj().T @ self.point.guesses[1] @ self._bases[-1]
        half = np.pad(half, (0, bond - self.bond))
        return _Descent(self.point.operator, state, gain, half, self._curvature.scale)

    def step(self) -> float:
        """Moves to a lower point if it finds one, and returns the share of the full step taken."""
        if self._n_steps % _STEPS_A_PRECONDITIONER == 0:
            self._local = preconditioner.by_energies(
                self.point, self.weights, self._bases, is_large=self._is_large
            )
        self._n_steps += 1
        kind = TwoLevelChart if self._is_large else Chart
        chart = kind(self.point, self._metric(self.weights, self._bases), self._local)
        if self._last is not None:
            step, before = map(chart.transported, self._last)
            self._curvature.add(step, chart.gradient - before, chart.preconditioned)
        direction = self._curvature.direction(chart.gradient, chart.preconditioned)
        length, lower = _line_search(chart, chart.path(direction), self._bases)
        self._gain = chart.gain
        self._arrive(lower)
        if length < _SHORT:
            self._curvature.forget()
        self._last = (-length * direction, chart.gradient) if length else None
        return length

    def _metric(self, weights: Array, bases: Array) -> Metric:
        trust = _LARGE_TRUST if self._is_large else _TRUST
        return Metric.of(weights, bases, trust * self._gain + _LIGHTEST)

    def _arrive(self, point: Point) -> None:
        weights, bases = np.linalg.eigh(point.densities)
        self.weights, self._bases = weights[:, ::-1].clip(0), np.ascontiguousarray(bases[..., ::-1])
        point.differentiate()
        self.point = point


def _line_search(chart: Chart, path: Path, bases: Array) -> tuple[float, Point]:
    """Backtracks along the path until the energy falls (Armijo).

    If it does not, the start's own energy or gradient may have been too rough. The length is then
    0, and the point is the start, worked out in full.
    """
    point, slope = chart.point, path.slope
    length = 1 / np.linalg.norm(path.change, axis=1).max(initial=1)
    for _ in range(_MOST_TRIES if slope > _ROUNDING else 0):
        # Gram and Schmidt's method in the Schmidt basis disturbs only the light states.
        moved = (point.matrices + path.at(length)) @ bases
        triangle = np.linalg.cholesky(moved.conj().mT @ moved)
        tensors = (moved @ (bases @ np.linalg.inv(triangle)).conj().mT).reshape(point.tensors.shape)
        tried = Point(point.operator, tensors, point.guesses, chart.metric, length * slope)
        rise = tried.energy - point.energy
        if rise < -0.01 * length * slope:
            return length, tried
        length *= np.clip(length * slope / (rise + 2 * length * slope), 0.1, 0.5)
    return 0, Point(point.operator, point.tensors, point.guesses, chart.metric, _ROUNDING)
