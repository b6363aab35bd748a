"""The ground state of an infinite chain at bond dimensions that double, from 4 on.

A descent finds the nearest minimum only. So several starts compete at the small bond dimensions,
where they are cheap, and each result is checked for a period or a symmetry that it should break.
"""

import cmath
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics.cells import RepeatingOperator
from tfq_qcnn.physics.descent import FINEST, Minimum, minimised
from tfq_qcnn.physics.energies import energy_of
from tfq_qcnn.physics.growth import challenger
from tfq_qcnn.physics.products import LONGEST_PERIOD
from tfq_qcnn.physics.uniform import UniformState, isometries

FIRST_BOND = 4
CHALLENGE_BOND = 8
"""At this bond dimension, a growing chain may beat the leader."""
LAST_CONTEST = 16
"""Beyond this bond dimension, only the lowest state goes on."""
UNNEEDED = 2e-8
"""A bond is large enough once its least Schmidt weight is below this. The energy of a cell is then
within about 1e-7 of a typical term."""

_MOST_RIVALS = 2
# A state is suspected of being a cat from this correlation length, over its bond dimension.
_CAT_LENGTH = 3
# The ends of the growing chain are still felt by this much in its energy a cell.
_GROWTH_ERROR = 1e-5
# With a least Schmidt weight below this at the first bond dimension, products are a fair guide.
_NEARLY_CLASSICAL = 2e-4
# A larger bond gains at most about this many times the least Schmidt weight in energy.
_ENERGY_A_WEIGHT = 300
# Entropies, parts of the energy and entries of windows that differ by less are the same.
_ALIKE = 0.04


Entry = tuple[Minimum, float]
"""A state, and its energy at the bond dimension before."""


def doubled(bond: int, max_bond: int) -> int:
    """The bond dimension that follows."""
    return min(max(2 * bond, FIRST_BOND), max_bond)


def contest(
    operator: RepeatingOperator, field: list[Entry], max_bond: int, unneeded: float
) -> list[Minimum]:
    """The lowest state at each bond dimension, up to the least of `max_bond` and `LAST_CONTEST`.

    Args:
        operator: The Hamiltonian, in units of a typical term.
        field: The first round, all of one bond dimension.
        max_bond: The largest bond dimension.
        unneeded: The least Schmidt weight below which the bond grows no further.
    """
    max_bond = min(max_bond, LAST_CONTEST)
    bond = field[0][0].state.bond
    winners: list[Minimum] = []
    is_challenged = False
    while True:
        field = _still_in_the_running(field)
        is_last = bond == max_bond or all(one.state.least_weight < unneeded for one, _ in field)
        if not is_challenged and (is_last or bond == CHALLENGE_BOND):
            is_challenged, leader = True, field[0][0]
            if challenge := _challenge(operator, leader, min(CHALLENGE_BOND, max_bond)):
                if bond < challenge[0].state.bond:
                    winners.append(leader)
                    bond = challenge[0].state.bond
                field.append(challenge)
                continue
        winners.append(field[0][0])
        if is_last:
            return winners
        bond = doubled(bond, max_bond)
        field = [(grown(operator, one.state, bond), one.energy) for one, _ in field]


def first_round(operator: RepeatingOperator, products: Sequence[Array], bond: int) -> list[Entry]:
    """The best product state, the shortest others that could overtake it, and a random state.

    The `products` are `(cells, state)`, the lowest first.
    """
    best, *others = (_product(operator, cells) for cells in products)
    leader = grown(operator, best.state, bond)
    gain = best.energy - leader.energy
    # A long period is a mixture of short ones, and fluctuations favour it much as they do those.
    rivals = [one for one in others if one.energy - best.energy < 2 * gain / one.state.period]
    rivals = sorted(rivals, key=lambda one: one.state.period)[:_MOST_RIVALS]
    if leader.state.least_weight > _NEARLY_CLASSICAL:
        # A real product state cannot hint at currents, which a complex one of two cells can form.
        parts = np.random.RandomState(0).standard_normal((2, len(operator.tensor[0]), 2))
        wild = parts @ [1, 1j] if np.isrealobj(leader.state.tensors) else parts[..., 0]
        rivals.append(_product(operator, wild / np.linalg.norm(wild, axis=1, keepdims=True)))
    field = [(leader, best.energy)]
    for start in rivals:
        leader = min((one for one, _ in field), key=lambda one: one.energy)
        field.append((grown(operator, start.state, bond, leader), start.energy))
    return field


def _challenge(operator: RepeatingOperator, leader: Minimum, bond: int) -> Entry | None:
    """What a growing chain leads to, if that is lower than the leader."""
    to_beat = leader.energy - _noise(leader) - _GROWTH_ERROR
    if np.iscomplexobj(operator.tensor) or leader.state.period > 2:
        # The leader may be a spiral of the wrong pitch, and a descent gains more than a growth.
        to_beat += _ENERGY_A_WEIGHT * leader.state.least_weight
    start = challenger(operator, bond, to_beat)
    if start is None:
        return None
    return grown(operator, start, bond), math.inf


def _product(operator: RepeatingOperator, cells: Array) -> Minimum:
    tensors = cells.astype(np.result_type(cells, operator.tensor))[..., None, None]
    state = UniformState(tensors, np.ones((len(cells), 1)))
    return Minimum(state, energy_of(operator, state))


def _still_in_the_running(field: list[Entry]) -> list[Entry]:
    """The lowest state first, and then each other that one more such gain would take below it."""
    lowest, noise = min((one.energy, _noise(one)) for one, _ in field)

    def rank(entry: Entry) -> tuple[float, bool, int]:
        # Among equals, a real state and a short period are cheaper.
        one = entry[0]
        excess = one.energy - lowest
        is_tied = excess < noise
        return 0 if is_tied else excess, np.iscomplexobj(one.state.tensors), one.state.period

    kept: list[Entry] = []
    for one, before in sorted(field, key=rank):
        may_gain = min(before - one.energy, _ENERGY_A_WEIGHT * one.state.least_weight)
        is_new = not any(_are_alike(one, other) for other, _ in kept)
        if not kept or (is_new and one.energy - may_gain < lowest):
            kept.append((one, before))
    return kept


def _noise(one: Minimum) -> float:
    """How far from its minimum a descent may have ended."""
    return one.state.least_weight + 10 * FINEST


def _are_alike(one: Minimum, other: Minimum) -> bool:
    """Whether the other's period fits in this one's, and it is the same but for a symmetry."""
    if one.state.period % other.state.period:
        return False
    differences = np.r_[one.state.entropy - other.state.entropy, one.parts - other.parts]
    return abs(differences).max() < _ALIKE or _are_turned(one, other)


def _are_turned(one: Minimum, other: Minimum) -> bool:
    """Whether they have one energy and one Schmidt spectrum, as a state and its turned copy do."""
    if one.state.bond != other.state.bond or abs(one.energy - other.energy) > _noise(one):
        return False
    ours, theirs = (np.sqrt(each.state.weights).mean(axis=0) for each in (one, other))
    return bool(np.allclose(ours, theirs, rtol=_ALIKE, atol=0))


def grown(
    operator: RepeatingOperator,
    start: UniformState,
    bond: int,
    leader: Minimum | None = None,
    *,
    is_thorough: bool = False,
) -> Minimum:
    """The minimum at a larger bond dimension, with the period that it turns out to have.

    Little time is spent on one that is not going to beat the `leader`, or would only repeat it.
    """
    to_beat = math.inf if leader is None else leader.energy
    found = minimised(operator, start, bond, to_beat, is_thorough=is_thorough)
    branch = _branch(operator, found)
    if branch and not (leader and _repeats(branch, leader.state)):
        to_beat = min(to_beat, found.energy)
        other = minimised(operator, branch, bond, to_beat, is_thorough=is_thorough)
        if other.energy < found.energy + 10 * FINEST:
            found = other
    return _shortest(operator, found)


def _repeats(branch: UniformState, state: UniformState) -> bool:
    """Whether a rough branch is the state over again, shifted or not."""
    if branch.period % state.period:
        return False
    ours, theirs = branch.windows(2), state.windows(2)
    return bool(abs(ours.mean(axis=0) - theirs.mean(axis=0)).max() < _ALIKE)


def _branch(operator: RepeatingOperator, found: Minimum) -> UniformState | None:
    """One branch of the state, if it looks like a sum of several that a symmetry relates.

    Such a cat state wastes its bond, and seems to keep the symmetry. Its transfer matrix has a
    second eigenvalue of modulus near 1, whose phase gives the branches' period, and whose
    eigenvector takes another value on each of them.
    """
    state = found.state
    if state.correlation_length < _CAT_LENGTH * state.bond:
        return None
    value, mode = state.slowest_mode
    turns = Fraction(cmath.phase(value) / (2 * math.pi))
    times = turns.limit_denominator(max(LONGEST_PERIOD // state.period, 1)).denominator
    subspace = _heaviest_cluster(mode, state.weights[-1, : len(mode)], np.isrealobj(state.tensors))
    if subspace is None:
        return None
    branch = _restricted(state.repeated(times), subspace)
    # A small bond is cheap to try. At a large one, a true branch has lost no energy.
    rise = energy_of(operator, branch) - found.energy
    return branch if state.bond < LAST_CONTEST or rise < 10 * _noise(found) else None


def _heaviest_cluster(mode: Array, weights: Array, is_real: bool) -> Array | None:
    """The Schmidt states `(bond, count)` on which the mode has its weightiest value."""
    values, vectors = np.linalg.eig(mode)
    shares = weights @ abs(vectors) ** 2
    best = values[shares.argmax()]
    spread = math.sqrt(shares @ abs(values - shares @ values / shares.sum()) ** 2 / shares.sum())
    # The values of up to twelve branches lie round a circle of that radius.
    inside = vectors[:, abs(values - best) < 0.45 * spread]
    if not 0 < inside.shape[1] < len(mode):
        return None
    basis = np.linalg.qr(inside)[0]
    projector = basis @ basis.conj().T
    if is_real and abs(weights @ (projector.imag**2).sum(axis=1)) < 1e-3:
        return np.linalg.eigh(projector.real)[1][:, -inside.shape[1] :]
    return np.asarray(basis)


def _restricted(state: UniformState, subspace: Array) -> UniformState:
    """The state that passes through this subspace of the bond after each period."""
    subspace = np.pad(subspace, [(0, state.bond - len(subspace)), (0, 0)])
    density = subspace.conj().T * state.weights[-1] @ subspace
    weights, turn = np.linalg.eigh(density)
    last = right = subspace @ turn[:, ::-1]
    roots, tensors = np.sqrt(weights[::-1].clip(1e-18)), []
    for cell in reversed(range(state.period)):
        tensor = state.tensors[cell] @ right
        right, roots, _ = np.linalg.svd(np.hstack(tensor * roots))
        right, roots = right[:, : len(weights)] if cell else last, roots[: len(weights)]
        tensors.append(right.conj().T @ tensor)
    return UniformState.of(isometries(np.array(tensors[::-1])))


def _shortest(operator: RepeatingOperator, found: Minimum) -> Minimum:
    """The same state with fewer cells, if that costs no energy."""
    state = found.state
    if state.period == 1:
        return found
    windows = state.windows(2)
    for period in range(1, state.period // 2 + 1):
        if state.period % period or abs(windows[period:] - windows[:-period]).max() > 0.02:
            continue
        shorter = state.folded(period)
        if (energy := energy_of(operator, shorter)) < found.energy + _noise(found):
            return found._replace(state=shorter, energy=energy)
    return found
