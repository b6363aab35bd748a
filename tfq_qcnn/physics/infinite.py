"""Ground states of infinite chains, as uniform matrix product states, and their windows."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import ascent, stiffness
from tfq_qcnn.physics.cells import RepeatingOperator, UnitCells
from tfq_qcnn.physics.descent import MOST_STEPS, Minimum
from tfq_qcnn.physics.products import ProductSearch
from tfq_qcnn.physics.solvers import GroundState, Solver, SolverOptions, Unsolved
from tfq_qcnn.physics.symmetries import SymmetrySearch
from tfq_qcnn.physics.systems import System
from tfq_qcnn.physics.uniform import UniformState, isometries
from tfq_qcnn.states import KINDS
from tfq_qcnn.states.mps import Tensors
from tfq_qcnn.states.windowing import Windowing

# A descent that runs out of steps is still good if its last gained less, over a typical term.
_SETTLED = 1e-6
# A gauge settles by a factor of e in each correlation length, and to well below a descent's error.
_MOST_GAUGE_STEPS, _GAUGE_TOLERANCE = 6000, 1e-10


class InfiniteSolver(Solver):
    """Minimises the energy of a uniform matrix product state, at bond dimensions that double.

    Each point is solved by itself. `ascent` lets several starts compete while the bond is small,
    and `descent` takes each to its nearest minimum.
    """

    handles = ("infinite",)

    def __init__(self, system: System, options: SolverOptions) -> None:
        super().__init__(system, options)
        self.cells, self._search = UnitCells(system), ProductSearch(system)
        self._last: tuple[bytes, list[Array]] | None = None
        self.unneeded = min(ascent.UNNEEDED, options.max_discarded)

    def operator(self, couplings: Array) -> tuple[RepeatingOperator, float]:
        """The Hamiltonian at `couplings` `(terms,)` in units of a typical term, and that unit.

        Raises:
            Unsolved: If it is a constant.
        """
        scale = self.cells.scale(couplings)
        if not scale:
            raise Unsolved("The Hamiltonian is a constant, so every state is a ground state.")
        weights = couplings @ self.cells.weights
        scale = stiffness.unit(scale, weights, lambda: self._variance(couplings))
        return self.cells.operator(couplings / scale), scale

    def _products(self, couplings: Array) -> list[Array]:
        """The best product states `(cells, state)`, which one point asks for several times."""
        if self._last is None or self._last[0] != couplings.tobytes():
            found = [self.cells.product_state(one.qubits) for one in self._search(couplings)]
            self._last = couplings.tobytes(), found
        return self._last[1]

    def _variance(self, couplings: Array) -> float:
        """What each cell adds to that of the energy, in the best product state."""
        cells = self._products(couplings)[0]
        tensor = self.cells.operator(couplings).tensor
        # The two ends add the same to both chains, which are longer than any term.
        length = len(cells) * math.ceil(2 * max(map(len, self.cells.words)) / len(cells))
        states = np.resize(cells, (2 * length, cells.shape[1]))
        short, long = (
            stiffness.variance([tensor] * n, states, 0, -1) for n in (length, 2 * length)
        )
        return (long - short) / length

    def contest(
        self, couplings: Array, max_bond: int, neighbours: Sequence[UniformState] = ()
    ) -> list[Minimum]:
        """The lowest state at each of the small bond dimensions.

        Args:
            couplings: `(terms,)`.
            max_bond: The largest bond dimension, though the contest ends at 16 in any case.
            neighbours: States of a bond dimension up to 8, which replace the product states.
        """
        operator, _ = self.operator(couplings)
        if neighbours:
            field = [
                (ascent.grown(operator, one, ascent.CHALLENGE_BOND), math.inf) for one in neighbours
            ]
        else:
            starts = self._products(couplings)
            field = ascent.first_round(operator, starts, ascent.doubled(1, max_bond))
        return ascent.contest(operator, field, max_bond, self.unneeded)

    def solve(self, couplings: Array) -> GroundState:
        operator, scale = self.operator(couplings)
        max_bond, unit = self.options.max_bond, scale / self.cells.n_sites
        winners = self.contest(couplings, max_bond)
        last = winners[-1]
        while last.state.bond < max_bond and last.state.least_weight >= self.unneeded:
            last = ascent.grown(operator, last.state, ascent.doubled(last.state.bond, max_bond))
        if not last.is_converged and last.energy_change > _SETTLED:
            raise Unsolved(
                f"After {MOST_STEPS} steps, the energy of a site still moves by "
                f"{last.energy_change * unit:.1e}. The phase may be incommensurate, or one term "
                "too much larger than the others."
            )
        stages = winners if last is winners[-1] else [*winners, last]
        return GroundState(
            state=_on_qubits(self.cells, last.state.tensors),
            energy=last.energy * unit,
            energy_change=last.energy_change * unit,
            discarded_weight=self._discarded(operator, last.state),
            stages=[one.state.tensors for one in stages],
        )

    def _discarded(self, operator: RepeatingOperator, state: UniformState) -> float:
        """The weight that a cut loses. The least weight bounds it, and twice the bond measures it.

        Raises:
            Unsolved: If that is more than `max_discarded`.
        """
        bond, discarded = state.bond, state.least_weight
        if discarded > self.options.max_discarded:
            wider = ascent.grown(operator, state, 2 * bond).state
            discarded = float(wider.weights[:, bond:].sum(axis=1).max())
        if discarded > self.options.max_discarded:
            raise Unsolved(
                f"Bond dimension {bond} discards the weight {discarded:.1e} at each cut, more than "
                f"{self.options.max_discarded}. Raise max_bond or max_discarded."
            )
        return discarded


def _on_qubits(cells: UnitCells, tensors: Array) -> Tensors:
    """Splits the tensors of unit cells into those of their qubits."""
    chain = []
    for tensor in np.einsum("qs,cslr->clqr", cells.states, tensors):
        for _ in range(cells.n_qubits - 1):
            isometry, rest = np.linalg.qr(tensor.reshape(2 * len(tensor), -1))
            chain.append(isometry.reshape(len(tensor), 2, -1))
            tensor = rest.reshape(len(rest), -1, tensors.shape[3])
        chain.append(tensor)
    return chain


class InfiniteWindows:
    """Takes the windows of an infinite chain's states, as means over all of its symmetries."""

    def __init__(self, system: System, windowing: Windowing) -> None:
        self._cells = UnitCells(system)
        self._symmetries = SymmetrySearch(self._cells)
        starts = range(0, system.stride, math.gcd(windowing.stride, system.stride))
        self._qubits = [range(start, start + windowing.size) for start in starts]
        self._n_cells = math.ceil(self._qubits[-1].stop / system.stride)

    def __call__(self, found: GroundState, couplings: Array) -> Array:
        """The density matrix `(2**size, 2**size)` of the state that was found at `couplings`."""
        tensors = found.stages[-1] if found.stages else self._on_cells(list(found.state))
        window = UniformState.of(tensors).windows(self._n_cells).mean(axis=0)
        window = self._symmetries(couplings[None]).averaged(window, self._n_cells)
        states = functools.reduce(np.kron, [self._cells.states] * self._n_cells)
        window = KINDS["densities"].reduced((states @ window @ states.T)[None], self._qubits)[0]
        return np.asarray(window / len(self._qubits))

    def _on_cells(self, chain: Tensors) -> Array:
        """Left-canonical tensors of unit cells, from those of qubits in any gauge."""
        stride, bond = self._cells.n_qubits, max(map(len, chain))
        chain = chain * (math.lcm(len(chain), stride) // len(chain))
        tensors = np.zeros((len(chain) // stride, 2**stride, bond, bond), np.result_type(*chain))
        for cell, room in enumerate(tensors):
            joined = functools.reduce(np.dot, chain[cell * stride : (cell + 1) * stride])
            joined = joined.reshape(len(joined), 2**stride, -1).swapaxes(0, 1)
            room[:, : joined.shape[1], : joined.shape[2]] = joined
        return _in_left_gauge(np.einsum("qs,cqlr->cslr", self._cells.states, tensors))


def _in_left_gauge(tensors: Array) -> Array:
    """The same uniform state in the left-canonical gauge, by QR steps until that gauge settles."""
    gauge = np.eye(tensors.shape[2])
    for _ in range(_MOST_GAUGE_STEPS):
        before, result = gauge, []
        for tensor in tensors:
            moved = gauge @ tensor
            result.append(isometries(moved[None])[0])
            gauge = (result[-1].conj().mT @ moved).sum(axis=0)
            gauge /= np.linalg.norm(gauge)
        if abs(gauge - before).max() < _GAUGE_TOLERANCE:
            break
    return np.array(result)
