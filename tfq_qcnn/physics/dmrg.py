"""Ground states of long chains, by quimb's two-site DMRG.

DMRG by itself ends in whichever mixture of nearly degenerate states is least entangled. So each
point is first solved freely, then projected on its lowest symmetry sector, and solved again there.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import quimb
import quimb.tensor as qtn
from quimb.operator import HilbertSpace, SparseOperatorBuilder

from tfq_qcnn.mps import from_quimb
from tfq_qcnn.physics.exact import NUDGE
from tfq_qcnn.physics.lanczos import Array
from tfq_qcnn.physics.sectors import Pauli, PauliSum, symmetries

CONVERGED = 2e-8
"""The change of energy in a sweep, for each site and unit of the largest coupling, that ends it."""

_MAX_SWEEPS, _FREE_SWEEPS = 60, 6
_CUTOFF = 1e-11
_TIE = 1e-9
_SPINS = {("z", 1): [1.0, 0], ("z", -1): [0, 1.0], ("x", 1): [1.0, 1], ("x", -1): [1.0, -1]}


class Found(NamedTuple):
    """One point's padded state, its energy, and how far the two can be trusted."""

    state: Array
    energy: float
    energy_change: float
    discarded_weight: float


@dataclass(frozen=True)
class DMRGSolver:
    """Solves points one after another, each from the one before."""

    terms: Sequence[PauliSum]
    n_qubits: int
    max_bond: int
    max_discarded: float

    def __call__(self, couplings: Array) -> list[Found]:
        random, free, found = np.random.default_rng(0), None, []
        for point in couplings:
            scale = max(map(abs, self._weights(point).values()), default=0) or 1.0
            weights = self._weights(point / scale)
            free = self._free(weights, free, random)
            state, energy, change = self._in_sector(weights, free)
            # As in the exact solver, a point with extra symmetries follows its neighbour.
            if (point == 0).any():
                nearby = self._weights((point + NUDGE * abs(point).max()) / scale)
                neighbour = self._in_sector(nearby, self._free(nearby, free, random))[0]
                followed = self._in_sector(weights, neighbour)
                if followed[1] < energy + self._converged:
                    state, energy, change = followed
            found.append(self._checked(point, state, weights, change, scale))
        return found

    @property
    def _converged(self) -> float:
        # Energies need not settle far more finely than truncation will then move them.
        return max(CONVERGED * self.n_qubits, self.max_discarded / 1000)

    @functools.cached_property
    def _symmetries(self) -> list[Pauli]:
        return symmetries({string for term in self.terms for string in term}, self.n_qubits)

    def _letters(self, string: Pauli) -> list[tuple[str, int]]:
        bits = (
            (string.x >> b & 1) + 2 * (string.z >> b & 1) for b in reversed(range(self.n_qubits))
        )
        return [(" xzy"[letter], site) for site, letter in enumerate(bits) if letter]

    def _weights(self, point: Array) -> dict[Pauli, float]:
        weights: dict[Pauli, float] = {}
        for coupling, term in zip(point, self.terms):
            for string, weight in term.items():
                weights[string] = weights.get(string, 0) + coupling * weight.real
        return weights

    def _operator(self, weights: dict[Pauli, float]) -> Any:
        builder = SparseOperatorBuilder(hilbert_space=HilbertSpace(self.n_qubits))
        for string, weight in weights.items():
            if weight and string != Pauli(0, 0):
                builder += (weight, *self._letters(string))
        if not any(w for string, w in weights.items() if string != Pauli(0, 0)):
            raise ValueError(
                "Expected a Hamiltonian that is not a constant, which DMRG cannot solve."
            )
        return builder.build_mpo()

    def _sweeps(self, operator: Any, start: Any, bond: int, count: int, accuracy: float) -> Any:
        dtype = np.result_type(operator.dtype, start.dtype).name
        if "complex" in dtype and _solves_the_transpose():
            operator = operator.conj()
        solver = qtn.DMRG2(
            operator.astype(dtype), bond_dims=bond, cutoffs=_CUTOFF, p0=start.astype(dtype)
        )
        solver.opts.update(local_eig_tol=accuracy / self.n_qubits, local_eig_ncv=10)
        solver.solve(self._converged, max_sweeps=count)
        return solver

    def _free(self, weights: dict[Pauli, float], previous: Any, random: np.random.Generator) -> Any:
        """A state of any symmetry, from the best of several starts, since each can get stuck."""
        operator = self._operator(weights)
        cold = qtn.MPS_rand_state(self.n_qubits, 4, seed=int(random.integers(2**31)))
        starts = [(cold, 4, 2), (self._mean_field(weights), 4, 2)]
        if previous is not None:
            starts.append((previous.copy(), self.max_bond, 1))
        for start, _, _ in starts:
            # A small tilt of every spin gives each sector some weight.
            for site, tilt in enumerate(random.normal(0, 0.1, (self.n_qubits, 2, 2))):
                start.gate_(np.eye(2) + tilt, site, contract=True)
        tried = [
            self._sweeps(operator, _unit(start), bond, count, 1e-2) for start, bond, count in starts
        ]
        best = min(tried, key=lambda solver: solver.energy.real).state
        return self._sweeps(operator, best, self.max_bond, _FREE_SWEEPS, 1e-4).state

    def _mean_field(self, weights: dict[Pauli, float]) -> Any:
        """The best uniform or staggered product of spins along X or Z."""
        strings = [(self._letters(string), weight) for string, weight in weights.items()]

        def energy(pair: tuple[tuple[str, int], ...]) -> float:
            return sum(
                weight
                * math.prod(
                    pair[site % 2][1] * (pair[site % 2][0] == axis) for axis, site in letters
                )
                for letters, weight in strings
            )

        pair = min(itertools.product(_SPINS, repeat=2), key=energy)
        return qtn.MPS_product_state(
            [np.array(_SPINS[pair[site % 2]]) for site in range(self.n_qubits)]
        )

    def _lowest_sector(self, weights: dict[Pauli, float], state: Any) -> tuple[Any, list[int]]:
        """The state's projection of least energy, and its eigenvalues. Of equals, the first."""
        # In a symmetric chain the mirror image is as good, and may lie in an earlier sector.
        arrays = from_quimb([state])[0, ::-1].transpose(0, 3, 1, 2)
        mirrored = qtn.MatrixProductState(
            [arrays[0, 0], *arrays[1:-1], arrays[-1, :, 0]], shape="lrp"
        )
        parts: list[tuple[Any, list[int]]] = [(state, []), (mirrored, [])]
        for generator in self._symmetries:
            split = []
            for part, values in parts:
                image = part.copy()
                for letter, site in self._letters(generator):
                    image.gate_(
                        np.real_if_close(np.asarray(quimb.pauli(letter))), site, contract=True
                    )
                overlap = part.overlap(image).real
                split += [
                    (_unit(part + image.multiply(value, spread_over=1)), [*values, value])
                    for value in (1, -1)
                    if 1 + value * overlap > 1e-4
                ]
            parts = sorted(split, key=lambda part: part[1], reverse=True)
        operator = self._operator(weights)
        energies = np.array([_energy(part, operator) for part, _ in parts])
        return parts[int(np.argmax(energies < energies.min() + _TIE * self.n_qubits))]

    def _in_sector(self, weights: dict[Pauli, float], start: Any) -> tuple[Any, float, float]:
        """The converged state in the start's lowest sector, its energy, and its last change."""
        start, values = self._lowest_sector(weights, _unit(start))
        # A reward for the sector's eigenvalues keeps truncation from leaving it.
        rewarded = dict(weights)
        for generator, value in zip(self._symmetries, values):
            rewarded[generator] = rewarded.get(generator, 0) - value
        # Working above the bond dimension that is kept shows how much weight that one discards.
        solver = self._sweeps(
            self._operator(rewarded), start, self.max_bond * 3 // 2 + 1, _MAX_SWEEPS, 1e-5
        )
        return (
            solver.state,
            solver.energy.real + len(values),
            abs(solver.energies[-1] - solver.energies[-2]),
        )

    def _checked(
        self, point: Array, state: Any, weights: dict[Pauli, float], change: float, scale: float
    ) -> Found:
        if change >= self._converged:
            raise RuntimeError(
                f"DMRG did not converge at the couplings {point.tolist()}: after {_MAX_SWEEPS} "
                f"sweeps the energy still moves by {change * scale:.1e}. Raise max_bond."
            )
        kept = _unit(state, self.max_bond)
        discarded = max(1 - abs(kept.overlap(_unit(state))) ** 2, 0)
        if discarded > self.max_discarded:
            raise RuntimeError(
                f"At the couplings {point.tolist()}, bond dimension {self.max_bond} discards the "
                f"weight {discarded:.1e}, more than {self.max_discarded}. "
                "Raise max_bond or max_discarded."
            )
        energy = _energy(kept, self._operator(weights)) + weights.get(Pauli(0, 0), 0)
        return Found(from_quimb([kept]), energy * scale, change * scale, discarded)


@functools.cache
def _solves_the_transpose() -> bool:
    """Whether quimb's DMRG returns the conjugate of the ground state, as that of 1.16 does."""
    field = qtn.MPO_product_operator([np.asarray(quimb.pauli("y"))] * 3)
    solver = qtn.DMRG2(field, p0=qtn.MPS_rand_state(3, 2, dtype="complex128", seed=0))
    solver.solve()
    return _energy(solver.state, field) > 0


def _unit(state: Any, max_bond: int | None = None) -> Any:
    state = state.copy()
    state.compress(max_bond=max_bond, cutoff=_CUTOFF / 100, cutoff_mode="rsum2")
    return state.multiply(1 / state.norm(), spread_over=1)


def _energy(state: Any, operator: Any) -> float:
    return float(np.real(qtn.expec_TN_1D(state.H, operator, state)))
