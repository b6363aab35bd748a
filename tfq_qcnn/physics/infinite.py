"""Ground states of infinite chains, by growing a finite one in its middle (McCulloch's iDMRG).

Each step puts in a cell of twelve sites, which holds every period up to four, so no period has to
be guessed. A step's cost for each site does not depend on the cell's length.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import mpo
from tfq_qcnn.physics.blocks import Accuracy, Half, lowest, mean_fields, split, sweep
from tfq_qcnn.physics.dmrg import Found, Unsolved
from tfq_qcnn.physics.partners import symmetrised
from tfq_qcnn.physics.paulis import IDENTITY, NUDGE, PauliSum, translation, weighted
from tfq_qcnn.states.mps import Chain, carried, reduced

CELL = 12
SAMPLE = 4 * CELL
"""The length of the ring on which terms are written out, to find their repeating part."""
REACH = 20
"""The most sites between the two ends of a string."""
CONVERGED = 5e-8
"""The change in a site's energy, over a typical weight, that ends the growth of a gapped chain."""
SETTLED = 1e-6
"""The same between two long stretches, for chains without a gap. It widens as they grow."""

_CUTOFF = 4e-9
_START_BOND, _USUAL_BOND = 8, 32
_STRETCH, _FEWEST_SLOW_STEPS, _MOST_STEPS = 6, 24, 96
_HALF = CELL // 2


class InfiniteSolver:
    """Solves one point at a time. Its state is a cell that repeats, or else its `window`."""

    def __init__(
        self, terms: Sequence[PauliSum], max_bond: int, max_discarded: float, window: int | None
    ) -> None:
        stride = translation(terms, SAMPLE, ring=True)
        if stride is None:
            raise ValueError(
                "Expected terms that repeat every one to four sites, for an infinite chain. Write "
                "them as patterns such as 'ZZ', without site numbers, lists of bonds or disorder."
            )
        self.stride, self._max_bond, self._max_discarded = stride, max_bond, max_discarded
        self._window = window
        self._constants = np.array([term.get(IDENTITY, 0) / SAMPLE for term in terms])
        # Those that begin within the first stride, and do not come round from the other end.
        self.terms = [
            {
                s: w
                for s, w in one.items()
                if (s.x | s.z) >> SAMPLE - stride and not (s.x | s.z) % 2**REACH
            }
            for one in terms
        ]
        if any(
            len(own) * SAMPLE != stride * len(one.keys() - {IDENTITY})
            for own, one in zip(self.terms, terms)
        ):
            raise ValueError(
                f"Expected terms that reach at most {REACH} sites, for an infinite chain."
            )

    def __call__(self, point: Array) -> Found:
        strings = weighted(self.terms, point)
        if not strings:
            raise Unsolved("The Hamiltonian is a constant, so every state is a ground state.")
        sizes = abs(point) * [max(map(abs, term.values()), default=0) for term in self.terms]
        scale = float(np.median(sizes[sizes > 0]))
        # The ends feel the couplings that are zero, and so choose among the states that those part.
        nearby = weighted(self.terms, np.where(point, point, NUDGE * abs(point[point != 0]).min()))
        every = dict.fromkeys([*strings, *nearby], 0.0)
        left, right, before, middle = self._start(every | nearby, scale)
        left.operator = mpo.operator(every | strings, SAMPLE, self.stride)
        right.operator = mpo.mirrored(left.operator)

        totals, bond, dropped = [np.nan, np.nan], _START_BOND, 0.0
        for step in range(1, _MOST_STEPS + 1):
            # Bonds past the usual are spent only where the energy would be off by more than 1e-5.
            if bond < _USUAL_BOND or dropped > self._max_discarded / 250:
                bond = min(bond + 4, self._max_bond)
            accuracy = Accuracy(bond, _CUTOFF, 1e-4 * scale)
            middle = lowest(left, right, middle, accuracy.residual)[1]
            _, middle, dropped = sweep(right, left, middle.T, CELL - 2, accuracy)
            total, middle, _ = sweep(left, right, middle.T, _HALF - 1, accuracy)
            totals.append(total)
            centre = _cut(left, right, middle, accuracy)
            cell, misfit = _next_cell(left, right, centre, before)

            earlier, energy = np.diff(totals[-3:]) / CELL
            done = abs(energy - earlier) < (CONVERGED + dropped) * scale and misfit < 1e-5
            # Until the bond dimension limits it, a longer chain still resolves a transition better.
            if not done and step >= (_FEWEST_SLOW_STEPS if dropped > _CUTOFF else _MOST_STEPS):
                earlier, energy = np.diff(totals[-1 - 2 * _STRETCH :: _STRETCH]) / (_STRETCH * CELL)
                allowed = SETTLED * (step / _FEWEST_SLOW_STEPS) ** 4 + 3 * dropped
                done = abs(energy - earlier) < allowed * scale
            if done:
                break
            (*isometries, last, final), end = carried(cell, np.eye(len(centre)))
            for isometry in isometries:
                left.push(isometry.reshape(-1, isometry.shape[2]))
            final = (final @ end @ centre).swapaxes(1, 2)
            before, middle = centre, last.reshape(-1, len(final)) @ final.reshape(len(final), -1)
        else:
            raise Unsolved(
                f"After {_MOST_STEPS * CELL} sites, the energy of one still moves by "
                f"{abs(energy - earlier):.1e}. The phase may be incommensurate."
            )
        if dropped > self._max_discarded:
            raise Unsolved(
                f"Bond dimension {bond} discards the weight {dropped:.1e} at each cut, more than "
                f"{self._max_discarded}. Raise max_bond or max_discarded."
            )

        shift = -len(left) % self.stride
        state: Any = cell[shift:] + cell[:shift]
        if self._window:
            isometries, end = carried(mpo.mirrored(right.tensors(CELL)), centre)
            first = _HALF - self._window // 2
            starts = [at for at in range(first, first + CELL) if (at - shift) % self.stride == 0]
            window = reduced(left.tensors(CELL) + isometries, end, starts, self._window)
            state = symmetrised(window, nearby, SAMPLE, self.stride)
        elif misfit > 0.05:
            raise Unsolved(f"The state does not repeat within {CELL} sites. Ask for its window.")
        return Found(state, energy + self._constants @ point, abs(energy - earlier), dropped)

    def _start(self, strings: PauliSum, scale: float) -> tuple[Half, Half, Array, Array]:
        """Two halves with a first cell, the matrix that it replaces, and a state to start from.

        A length that does not suit the period would force a domain wall into the middle. So the
        length is taken whose energy lies lowest below the trend.
        """
        operator = mpo.operator(strings, SAMPLE, self.stride)
        left, right = Half(operator, mpo.BEGIN), Half(mpo.mirrored(operator), mpo.END)
        fields = mean_fields(operator * (2 * CELL // self.stride))
        for each in mean_fields(right.operator * (2 * CELL // self.stride), mpo.BEGIN)[: CELL - 1]:
            right.grow(each, _START_BOND)

        def anything() -> Array:
            shape = len(left.blocks[-1]), len(right.blocks[-1])
            return np.random.RandomState(0).standard_normal(shape)

        found = {}
        for length in range(1, 2 * CELL):
            left.grow(fields[len(left) % CELL], _START_BOND)
            if length >= CELL - 1 and (length + 1) % self.stride == 0:
                found[length] = lowest(left, right, anything(), 1e-2 * scale, 48)
        trend = (found[2 * CELL - 1][0] - found[CELL - 1][0]) / CELL
        length = min(found, key=lambda length: found[length][0] - trend * length)
        while len(left) > length:
            left.pop()
        before = _cut(left, right, found[length][1], Accuracy(_START_BOND, _CUTOFF, 0))
        for _ in range(CELL - 2):
            left.grow(fields[len(left) % CELL], _START_BOND)
        return left, right, before, lowest(left, right, anything(), 1e-2 * scale, 48)[1]


def _cut(left: Half, right: Half, middle: Array, accuracy: Accuracy) -> Array:
    """Takes both free sites in, and returns the matrix between the halves."""
    for half in (left, right):
        isometry, rest, _ = split(middle, accuracy)
        half.push(isometry)
        middle = rest.T
    return middle


def _next_cell(left: Half, right: Half, centre: Array, before: Array) -> tuple[Chain, float]:
    """The last cell with its two halves swapped, which fits in at the new centre, and its misfit.

    The right half, made into isometries, ends in what the centre was before, but for a unitary.
    """
    isometries, end = carried(mpo.mirrored(right.tensors(_HALF)), centre)
    outer, overlaps, inner = np.linalg.svd(end @ before.conj().T, full_matrices=False)
    isometries[-1] = isometries[-1] @ (outer @ inner)
    return isometries + left.tensors(_HALF), 1 - overlaps.sum()
