"""A start for the descent, from a chain that grows in its middle (White's infinite DMRG).

A descent moves all cells alike, so it cannot fill a Fermi sea whose particles have a momentum: it
stays in the gapped state without them. A growing chain takes in particles and domain walls at its
ends, and so finds floating and chiral phases. It also forms dimers, which no product state shows.
"""

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics import mpo
from tfq_qcnn.physics.cells import RepeatingOperator
from tfq_qcnn.physics.energies import rough_energy
from tfq_qcnn.physics.environments import Environment, lowest
from tfq_qcnn.physics.products import LONGEST_PERIOD
from tfq_qcnn.physics.uniform import UniformState

_STEPS = 30
_LANCZOS_STEPS, _RESIDUAL = 10, 1e-3
# Noise lets a step leave the symmetry sector of its prediction.
_NOISE = 0.01
# A longer period is taken only if it is lower by this much, in units of a typical term.
_WORTH_A_LONGER_PERIOD = 3e-4


def challenger(operator: RepeatingOperator, bond: int, to_beat: float) -> UniformState | None:
    """The middle of a grown chain as a uniform state, if its energy a cell is below `to_beat`."""
    string, totals = _left_half(operator, bond)
    if (totals[-1] - totals[-1 - LONGEST_PERIOD]) / (2 * LONGEST_PERIOD) > to_beat:
        return None
    loops = _closed(string)
    energies = np.array([rough_energy(operator, tensors) for tensors in loops])
    return UniformState.of(loops[np.argmax(energies < energies.min() + _WORTH_A_LONGER_PERIOD)])


def _left_half(operator: RepeatingOperator, bond: int) -> tuple[Array, list[float]]:
    """Its tensors `(cells, state, bond, bond)`, and the chain's energy after each two new cells.

    Each step starts from McCulloch's prediction (arXiv:0804.2509).
    """
    states, random = len(operator.tensor[0]), np.random.RandomState(0)
    left = Environment([operator.tensor], 0)
    right = Environment(mpo.mirrored([operator.tensor]), -1)
    guess, before, totals = np.zeros((states, states)), np.ones(1), []
    for _ in range(_STEPS):
        guess = guess + random.standard_normal(guess.shape) * _NOISE / len(guess)
        total, middle = lowest(left, right, guess, _RESIDUAL, _LANCZOS_STEPS)
        totals.append(total)
        outer, values, inner = np.linalg.svd(middle)
        outer, values, inner = outer[:, :bond], values[:bond], inner[:bond].T
        left.push(outer)
        right.push(inner)
        rows, columns = (
            (half * values).reshape(len(before), states, -1).T.reshape(-1, len(before))
            for half in (inner, outer)
        )
        guess = rows / (before + 1e-6) @ columns.T
        guess, before = guess / np.linalg.norm(guess), values
    whole = [one for one in left.isometries if one.shape == (bond * states, bond)]
    return np.reshape(whole, (-1, bond, states, bond)).swapaxes(1, 2), totals


def _closed(string: Array) -> list[Array]:
    """For each period, the last so many tensors, with the unitary that best joins their ends."""
    periods, bond = np.arange(1, LONGEST_PERIOD + 1), string.shape[2]
    # Each takes the bond of the string to that of its copy, shifted by one of the periods.
    matrices = np.random.RandomState(0).standard_normal((len(periods), 1, bond, bond))
    for cell in range(LONGEST_PERIOD, len(string)):
        matrices = (string[cell].conj().mT @ matrices @ string[cell - periods]).sum(
            1, keepdims=True
        )
        matrices /= np.linalg.norm(matrices, axis=(2, 3), keepdims=True).clip(1e-300)
    outer, _, inner = np.linalg.svd(matrices)
    return [
        np.concatenate([string[-period:-1], string[-1:] @ unitary])
        for period, unitary in zip(periods, outer @ inner)
    ]
