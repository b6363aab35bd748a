"""Ground states of long chains, by two-site DMRG. A state is a list of `[left, 2, right]`.

DMRG by itself ends in whichever mixture of nearly degenerate states is least entangled. So each
point is first solved freely, then projected on its lowest symmetry sector, and solved again there.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.linalg

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import mpo, stiffness
from tfq_qcnn.physics.environments import Accuracy, Environment, lowest, mean_fields, split, sweep
from tfq_qcnn.physics.paulis import (
    IDENTITY,
    LETTERS,
    Pauli,
    PauliSum,
    commutant,
    nudged,
    symmetries,
    weighted,
)
from tfq_qcnn.physics.products import ProductSearch
from tfq_qcnn.physics.solvers import GroundState, Solver, SolverOptions, Unsolved
from tfq_qcnn.physics.systems import System
from tfq_qcnn.states.mps import left_canonical

CONVERGED = 2e-9
"""The change of energy in a sweep, for each site and unit of the largest weight, that ends it."""
UNNEEDED = 5e-9
"""The weight that a state gives up for a smaller bond dimension, even below `max_bond`."""

_MAX_SWEEPS = 120
_START_BOND, _ROUGH_BOND = 16, 24
_MOST_FLIPS = 4
_MOST_PRODUCTS = 4
# The variance of the number of ones above which a state has no one filling.
_STRAY_FILLING = 1e-3

State = list[Array]


class _Swept(NamedTuple):
    """Where some sweeps ended."""

    state: State
    energy: float
    energy_change: float
    discarded_weight: float = 0.0


class DMRGSolver(Solver):
    """Solves one point at a time, each from a start of its own (White's two-site DMRG)."""

    key, handles = "dmrg", ("filling",)

    def __init__(self, system: System, options: SolverOptions) -> None:
        super().__init__(system, options)
        terms, n_qubits, ones = system.terms, system.n_qubits, options.ones(system)
        max_bond, max_discarded = options.max_bond, options.max_discarded
        self._terms, self._n_qubits = terms, n_qubits
        self._max_bond, self._max_discarded = max_bond, max_discarded
        self._products = ProductSearch(system)
        strings = {string for term in terms for string in term}
        self._symmetries = symmetries(strings, n_qubits, ones)
        self._flips = [
            flip
            for flip in commutant(strings, n_qubits)
            if not all(map(flip.commutes, self._symmetries))
        ][:_MOST_FLIPS]
        # Working above the bond dimension that is kept shows how much weight that one discards.
        self._needless = min(UNNEEDED, max_discarded) / n_qubits
        self._accuracy = Accuracy(max_bond * 3 // 2 + 1, self._needless / 4, 1e-6)
        self._excess: PauliSum = {}
        if ones is not None:
            # The square of the number of ones beyond those asked for, which is d - sum(Z) / 2.
            bits, d = [1 << bit for bit in range(n_qubits)], n_qubits / 2 - ones
            self._excess = {IDENTITY: d**2 + n_qubits / 4} | {Pauli(0, bit): -d for bit in bits}
            self._excess |= {Pauli(0, a | b): 0.5 for a, b in itertools.combinations(bits, 2)}
        self._converged = CONVERGED * n_qubits
        self._last: tuple[PauliSum | None, list[Array]] = None, []

    def solve(self, couplings: Array) -> GroundState:
        own = weighted(self._terms, couplings)
        if not own.keys() - {IDENTITY}:
            raise Unsolved("The Hamiltonian is a constant, so every state is a ground state.")
        scale = max(abs(weight) for string, weight in own.items() if string != IDENTITY)
        scale = stiffness.unit(scale, np.array([*own.values()]), lambda: self._variance(couplings))
        point = couplings / scale
        found = self._lowest(point)
        # As in the exact solver, a point with extra symmetries follows its neighbour.
        if (point == 0).any():
            strings, neighbour = self._held(point), self._lowest(nudged(point))
            followed = self._in_sector(strings, self._relaxed(strings, neighbour.state))
            if followed.energy < found.energy + self._converged:
                found = followed
        if found.energy_change > self._converged + found.discarded_weight:
            raise Unsolved(
                f"DMRG did not converge: after {_MAX_SWEEPS} sweeps the energy still moves by "
                f"{found.energy_change * scale:.1e}. Raise max_bond."
            )
        kept = _compressed(found.state, Accuracy(self._max_bond, self._needless, 0))
        discarded = max(1 - abs(_overlap(kept, found.state)) ** 2, 0)
        if discarded > self._max_discarded:
            raise Unsolved(
                f"Bond dimension {self._max_bond} discards the weight {discarded:.1e}, more than "
                f"{self._max_discarded}. Raise max_bond or max_discarded."
            )
        if self._excess and self._mean(self._excess, kept) > _STRAY_FILLING:
            raise Unsolved("DMRG did not keep to the filling.")
        energy = self._mean(weighted(self._terms, point), kept)
        return GroundState(kept, energy * scale, found.energy_change * scale, discarded)

    def _variance(self, couplings: Array) -> float:
        """What each site adds to that of the energy, in the best product state."""
        spins = np.resize(self._products(couplings)[0].qubits, (self._n_qubits, 2))
        operator = self._operator(weighted(self._terms, couplings))
        return stiffness.variance(operator, spins, mpo.BEGIN, mpo.END) / self._n_qubits

    def _mean(self, strings: PauliSum, state: State) -> float:
        return mpo.expectation(state, self._operator(strings), state)

    def _operator(self, strings: PauliSum) -> list[Array]:
        """Most calls for one point ask for the same."""
        if strings != self._last[0]:
            self._last = dict(strings), mpo.operator(strings, self._n_qubits)
        return self._last[1]

    def _lowest(self, point: Array) -> _Swept:
        """The ground state of the lowest sector. No product state of a short period lies lower."""
        strings = self._held(point)
        products = [] if self._excess else self._products(point)[:_MOST_PRODUCTS]
        found = self._relaxed(strings, products=[one.qubits for one in products])
        if products and products[0].energy * self._n_qubits < found.energy - self._converged:
            spins = np.resize(products[0].qubits, (self._n_qubits, 2))
            found = self._relaxed(strings, [*spins[:, None, :, None]])
        return self._in_sector(strings, found)

    def _held(self, point: Array) -> PauliSum:
        """The Hamiltonian, with a price on any other filling that no one particle can pay."""
        strings = weighted(self._terms, point)
        if not self._excess:
            return strings
        bits = (1 << bit for bit in range(self._n_qubits))
        most = max(sum(abs(w) for s, w in strings.items() if (s.x | s.z) & bit) for bit in bits)
        return weighted([strings, self._excess], [1, 2 * most])

    def _relaxed(
        self, strings: PauliSum, start: State | None = None, products: Sequence[Array] = ()
    ) -> _Swept:
        """What sweeps converge to, from `start` or from a basis that favours no domain."""
        operator = self._operator(strings)
        ahead, behind = (
            Environment(operator, mpo.BEGIN),
            Environment(mpo.mirrored(operator), mpo.END),
        )
        if start is None:
            for fields in mean_fields(operator, products)[:-2]:
                ahead.grow(fields, _START_BOND)
            state = np.random.RandomState(0).standard_normal((len(ahead.blocks[-1]), 2))
        else:
            *isometries, last, end = left_canonical(start, np.eye(1))[0]
            for isometry in isometries:
                ahead.push(isometry.reshape(-1, isometry.shape[2]))
            state = last.reshape(-1, len(end)) @ end[..., 0]
        energy, state = lowest(ahead, behind, state, self._accuracy.residual)
        rough = self._accuracy._replace(bond=min(self._accuracy.bond, _ROUGH_BOND))
        is_rough_first = start is None and rough != self._accuracy
        for accuracy in (rough, self._accuracy) if is_rough_first else (self._accuracy,):
            for _ in range(_MAX_SWEEPS):
                before = energy
                energy, state, dropped = sweep(behind, ahead, state.T, len(ahead), accuracy)
                ahead, behind = behind, ahead
                # Energies need not settle more finely than truncation moves them.
                if abs(before - energy) < self._converged + dropped:
                    break
            if dropped <= accuracy.cutoff:
                break
        tensors = [*ahead.tensors(), state.reshape(-1, 2, 2), np.eye(2)[..., None]]
        tensors = tensors if ahead.operator is operator else mpo.mirrored(tensors)
        return _Swept(tensors, energy, abs(before - energy), dropped)

    def _in_sector(self, strings: PauliSum, free: _Swept) -> _Swept:
        """The converged state of the lowest sector, or of the first among equals."""
        operator = self._operator(strings)
        # A mirror image, or a flip by a symmetry, may be as good and lie in an earlier sector.
        starts = [free.state, mpo.mirrored(free.state)]
        starts += [self._image(free.state, flip) for flip in self._flips]
        weights, energies = np.stack([self._sectors(one, operator) for one in starts], 2)
        tie = self._converged + free.discarded_weight * self._n_qubits
        sector, start = np.argwhere(energies < energies.min() + tie)[0]
        state = starts[start]
        if weights[sector, start] > 1 - 1e-9 and start == 0:
            return free
        values = [*itertools.product((1, -1), repeat=len(self._symmetries))][sector]
        rewarded = dict(strings)
        for symmetry, value in zip(self._symmetries, values):
            image = self._image(state, symmetry)
            both = _sum(state, [value * image[0], *image[1:]])
            state = _compressed(both, self._accuracy)
            # A reward for the sector's eigenvalues keeps truncation from leaving it.
            rewarded[symmetry] = rewarded.get(symmetry, 0) - value
        found = self._relaxed(rewarded, state)
        return found._replace(energy=found.energy + len(values))

    def _sectors(self, state: State, operator: list[Array]) -> Array:
        """The weight and the energy of the state's part in each sector, as two rows."""
        images = [state]
        for symmetry in self._symmetries[::-1]:
            images += [self._image(image, symmetry) for image in images]
        # Row s holds the eigenvalues, in sector s, of all products of the symmetries.
        signs = scipy.linalg.hadamard(len(images)) / len(images)
        weights = signs @ [_overlap(state, image).real for image in images]
        energies = signs @ [mpo.expectation(state, operator, image) for image in images]
        return np.array([weights, np.where(weights > 1e-3, energies / weights.clip(1e-3), np.inf)])

    def _image(self, state: State, string: Pauli) -> State:
        letters, factor = string.letters(self._n_qubits)
        image = [LETTERS[letter] @ tensor for letter, tensor in zip(letters, state)]
        return [factor * image[0], *image[1:]]


def _overlap(bra: State, ket: State) -> complex:
    so_far = np.eye(1)
    for above, below in zip(bra, ket):
        opened = (so_far @ below.reshape(len(below), -1)).reshape(2 * len(above), -1)
        so_far = above.reshape(len(opened), -1).conj().T @ opened
    return so_far[0, 0]


def _sum(one: State, other: State) -> State:
    sites = [
        np.stack([scipy.linalg.block_diag(a[:, bit], b[:, bit]) for bit in (0, 1)], 1)
        for a, b in zip(one, other)
    ]
    return [sites[0].sum(0, keepdims=True), *sites[1:-1], sites[-1].sum(2, keepdims=True)]


def _compressed(state: State, accuracy: Accuracy) -> State:
    """The state with unit length, and with smaller bonds."""
    backwards = mpo.mirrored(left_canonical(state, np.eye(1))[0])
    return mpo.mirrored(
        left_canonical(backwards, np.eye(1), functools.partial(split, accuracy=accuracy))[0]
    )
