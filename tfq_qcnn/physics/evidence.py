"""The evidence about one point of an infinite chain, at each bond dimension that it needs.

At a critical point the entropy of the best state of bond dimension χ is `ln χ / (√(12 / c) + 1)`
(Pollmann, Mukerjee, Turner and Moore, arXiv:0812.2903). Doubling χ thus adds at least 0.117, for
the central charge c = 1/2. With a gap, that growth dies out.
"""

import cmath
import functools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import threadpoolctl

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import ascent
from tfq_qcnn.physics.energies import energy_of
from tfq_qcnn.physics.infinite import InfiniteSolver
from tfq_qcnn.physics.invariants import BROKEN, Classifier, Invariants, Order
from tfq_qcnn.physics.jobs import Stored
from tfq_qcnn.physics.levels import Ring, ring_sizes
from tfq_qcnn.physics.solvers import SolverOptions
from tfq_qcnn.physics.symmetries import SymmetrySearch
from tfq_qcnn.physics.systems import System
from tfq_qcnn.physics.uniform import UniformState

CRITICAL_GROWTH = 0.1
"""The growth of the entropy, when the bond doubles, from which a state looks critical."""
SETTLED_GROWTH = CRITICAL_GROWTH / 2
"""Below this it has a gap, even allowing for the uneven steps that multiplets cause."""
EXHAUSTED = 1e-10
"""With a least Schmidt weight below this, a larger bond would gain less than a descent resolves."""

# Truncation costs about the least weight, and order about 1 / ξ², a cell. Their ratio is 1e-4 or
# more at a critical point, and one bond dimension shows a gap if it is far below that.
_HARMLESS_TRUNCATION = 3e-6
# Over two doublings, the order at Ising's critical point keeps 0.7 of itself, and a true one more.
_FADING = 0.55
# With fewer stray particles than this in a correlation length, a filling is that of a crystal.
_STRAY_PARTICLES = 0.25
# Even at Ising's critical point, the correlation length stays below the bond dimension squared.
_LONGEST_CORRELATION = 10
LONGEST_CRYSTAL = 4
"""A longer period that a finite bond shows may stand for an incommensurate one."""
_WINDOW_QUBITS, _WIDEST_WINDOW_QUBITS = 4, 6


class Reading(NamedTuple):
    """One point at one bond dimension.

    Attributes:
        bond: The bond dimension.
        invariants: Those of its state.
        n_partners: How many ground states the broken symmetries relate.
        entropy: Of half the chain.
        growth: What the entropy gained over half this bond dimension, or infinity if unknown.
        correlation_length: In unit cells.
        wave_number: That of the slowest correlations in turns a cell, if the state has one cell.
        least_weight: The least Schmidt weight.
        is_stable: Whether half this bond dimension gave the same invariants.
        order: How far the state is from the mean over its partners, in the Frobenius norm.
        is_fading: Whether that order shrinks with the bond dimension as only a false one does.
        filling: The conserved charge of a cell, or NaN.
        liquidity: For each ring of `levels`, its verdict, if one was asked for.
        means: Each term's mean value, for each site.
        windows: Those of the least partner, from each cell of its period on.
        window: Their mean over all symmetries.
    """

    bond: int
    invariants: Invariants
    n_partners: int
    entropy: float
    growth: float
    correlation_length: float
    wave_number: float
    least_weight: float
    is_stable: bool
    order: float
    is_fading: bool
    filling: float
    liquidity: tuple[float, ...]
    means: Array
    windows: Array
    window: Array

    @property
    def is_exact(self) -> bool:
        """Whether truncation costs far less than any order could gain."""
        # Where correlations are long, a slow descent may not yet have filled the last states.
        is_short = self.correlation_length < 4 * self.bond
        return is_short and self.least_weight * self.correlation_length**2 < _HARMLESS_TRUNCATION

    @property
    def is_cat(self) -> bool:
        """Whether it is a sum of distinct states, and so has no invariants of its own."""
        return self.correlation_length > _LONGEST_CORRELATION * self.bond**2

    @property
    def is_settled(self) -> bool:
        """Whether it has a gap, so that no larger bond would change its invariants."""
        if self.invariants.rotation == "quasi" or self.is_fading:
            return False
        is_calm = abs(self.growth) < SETTLED_GROWTH
        # Invariants that changed with the last doubling, while the entropy grew, may change again.
        has_just_changed = not (self.is_stable or is_calm or math.isinf(self.growth))
        if self.is_exact and (not has_just_changed or self.least_weight < EXHAUSTED):
            return True
        # A bond that cuts through a multiplet leaves a trace of order, and its entropy pauses.
        return self.is_stable and is_calm and not self.has_trace_of_order

    @property
    def has_trace_of_order(self) -> bool:
        """Whether it breaks a symmetry, but hardly more than truncation alone can."""
        return self.n_partners != 1 and self.order < 3 * BROKEN

    @property
    def commensurate_filling(self) -> Fraction | None:
        """The simple fraction that the filling cannot be told from, if any."""
        if math.isnan(self.filling):
            return None
        nearest = Fraction(self.filling).limit_denominator(LONGEST_CRYSTAL)
        strays = abs(self.filling - nearest) * max(self.correlation_length, _WIDEST_WINDOW_QUBITS)
        return nearest if strays < _STRAY_PARTICLES else None

    @property
    def is_liquid(self) -> bool:
        """Whether it is proven to have no gap: by its filling, which no gap allows, or by rings."""
        if self.liquidity:
            return min(self.liquidity) > 0
        is_compressible = not math.isnan(self.filling) and self.commensurate_filling is None
        return is_compressible and self.invariants.rotation == "quasi"

    def is_last(self, max_bond: int) -> bool:
        """Whether a larger bond, up to `max_bond`, has nothing to add."""
        is_decided = self.is_settled or self.is_liquid
        return is_decided or self.bond >= max_bond or self.least_weight < EXHAUSTED


_ARRAYS = ("means", "windows", "window")


def stored(readings: Sequence[Reading]) -> Stored:
    arrays = {
        f"{name} {index}": getattr(reading, name)
        for index, reading in enumerate(readings)
        for name in _ARRAYS
    }
    return arrays | {"readings": np.array(json.dumps([one[: -len(_ARRAYS)] for one in readings]))}


def restored(arrays: Stored) -> list[Reading]:
    """The inverse of `stored`."""

    def frozen(value: object) -> object:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    readings = []
    for index, (bond, invariants, *rest) in enumerate(json.loads(str(arrays["readings"]))):
        fields = [bond, Invariants._make(map(frozen, invariants)), *map(frozen, rest)]
        readings.append(Reading._make([*fields, *(arrays[f"{n} {index}"] for n in _ARRAYS)]))
    return readings


@dataclass(frozen=True, eq=False)
class SweptChain:
    """An infinite chain as it is swept, which workers keep their `Reader` for.

    Attributes:
        system: Its terms.
        span: Couplings `(count, terms)` that span the sweep's. Only symmetries of them all count.
        name: Tells it from any other.
    """

    system: System
    span: Array
    name: str

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SweptChain) and self.name == other.name

    def examine(self, job: Stored) -> Stored:
        """What a worker does: `Reader.readings` of the job's arrays, and their states."""
        known, neighbours = (
            [job[k] for k in job if k.startswith(n)] for n in ("stage", "neighbour")
        )
        with threadpoolctl.threadpool_limits(1):
            readings, states = reader_of(self).readings(
                job["couplings"], int(job["max_bond"]), known, neighbours
            )
        return stored(readings) | {f"stage {one.bond}": one.tensors for one in states}


def _agrees(before: Reading, order: Order) -> bool:
    """Whether the invariants are the same, or were but for a last trace of order."""
    has_melted = order.n_partners == 1 and before.has_trace_of_order
    return before.invariants == order.invariants or has_melted


@functools.lru_cache(4)
def reader_of(chain: SweptChain) -> "Reader":
    return Reader(chain)


class Reader:
    """Solves points of one chain, and reads their states."""

    def __init__(self, chain: SweptChain) -> None:
        self._solver = InfiniteSolver(chain.system, SolverOptions())
        self.cells = cells = self._solver.cells
        self.symmetries = SymmetrySearch(cells)(chain.span)
        # An order parameter may be nearly as long as the longest term.
        longest = min(max(map(len, cells.words)) - 1, _WIDEST_WINDOW_QUBITS // cells.n_qubits)
        is_long = any(np.count_nonzero(word) > _WINDOW_QUBITS for word in cells.words)
        self.n_cells = max(2, _WINDOW_QUBITS // cells.n_qubits, longest if is_long else 0)
        self._classifier = Classifier(self.symmetries, self.n_cells)
        self._number = self.symmetries.particle_number()
        self.ring_sizes = [] if self._number is None else ring_sizes(cells)

    @functools.cached_property
    def _rings(self) -> list[Ring]:
        assert self._number is not None
        is_su2 = len(self.symmetries.uniform_charges()) > 1
        return [Ring(self.cells, self._number, size, is_su2=is_su2) for size in self.ring_sizes]

    def readings(
        self, couplings: Array, max_bond: int, known: Sequence[Array], neighbours: Sequence[Array]
    ) -> tuple[list[Reading], list[UniformState]]:
        """Doubles the bond until the state is settled, is a liquid, or has reached `max_bond`.

        Args:
            couplings: `(terms,)`.
            max_bond: The largest bond dimension.
            known: The tensors at the last one or two bond dimensions so far, if any.
            neighbours: Otherwise, tensors to descend from in place of the product states.
        """
        operator, _ = self._solver.operator(couplings)
        if not known:
            starts = [UniformState.of(tensors) for tensors in neighbours]
            contest = self._solver.contest(couplings, ascent.LAST_CONTEST, starts)
            known = [one.state.tensors for one in contest[-2:]]
        states = [UniformState.of(tensors) for tensors in known]
        readings: list[Reading] = []
        for state in states:
            readings.append(self._read(state, readings))
        while True:
            readings[-1] = self._with_levels(readings[-1], readings[:-1], couplings)
            if readings[-1].is_last(max_bond):
                break
            wider = ascent.grown(operator, states[-1], 2 * states[-1].bond, is_thorough=True)
            states.append(wider.state)
            readings.append(self._read(states[-1], readings))
        return readings, states

    def _read(self, state: UniformState, earlier: list[Reading]) -> Reading:
        order, before = self._classifier(state), earlier[-1] if earlier else None
        window = self.symmetries.averaged(state.windows(self.n_cells).mean(axis=0), self.n_cells)
        size = float(np.linalg.norm(order.windows - window, axis=(1, 2)).mean())
        sizes = [one.order for one in earlier[-2:] if one.invariants == order.invariants]
        filling = math.nan
        if self._number is not None:
            filling = float(np.trace(state.windows(1).mean(axis=0) @ self._number).real)
        means = [energy_of(term, state) for term in self.cells.term_operators]
        return Reading(
            bond=state.bond,
            invariants=order.invariants,
            n_partners=order.n_partners,
            entropy=state.entropy,
            growth=state.entropy - before.entropy if before else math.inf,
            correlation_length=state.correlation_length,
            wave_number=abs(cmath.phase(state.slowest_mode[0])) / (2 * math.pi),
            least_weight=state.least_weight,
            is_stable=before is not None and _agrees(before, order),
            order=size,
            is_fading=order.n_partners > 1 and size < _FADING * max(sizes, default=0),
            filling=filling,
            liquidity=(),
            means=np.array(means) / self.cells.n_sites,
            windows=order.windows,
            window=window,
        )

    def _with_levels(self, reading: Reading, earlier: list[Reading], couplings: Array) -> Reading:
        """Adds the rings' verdict, where the state leaves it open and the filling allows one."""
        filling = reading.commensurate_filling
        if (
            reading.is_settled
            or self._number is None
            or not self.ring_sizes
            or not filling
            or filling.denominator > 2
        ):
            return reading
        if filling == np.linalg.eigvalsh(self._number).round().max():
            return reading
        if earlier and earlier[-1].liquidity and earlier[-1].commensurate_filling == filling:
            return reading._replace(liquidity=earlier[-1].liquidity)
        verdicts = (ring.liquidity(couplings, int(2 * filling)) for ring in self._rings)
        return reading._replace(liquidity=tuple(verdicts))
