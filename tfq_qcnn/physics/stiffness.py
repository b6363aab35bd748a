"""The unit of energy where the largest terms are only a constraint, as a Rydberg blockade is.

Tolerances are shares of a unit. With the size of such a term as that, they would exceed all that
happens within the constraint. The spread of the energy in the best product state measures that.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tfq_qcnn.checks import Array

# The terms' own size is the unit, unless it is this many times the spread.
_STIFF = 100
# Below this share of the terms' size, a spread is rounding.
_RESOLVED = 1e-7


def variance(operator: Sequence[Array], states: Array, first: int, last: int) -> float:
    """That of a matrix product operator in a product state.

    Args:
        operator: Its tensors `[left, out, in, right]`.
        states: Each site's state, as a row.
        first: The channel in which it begins.
        last: The channel in which it ends.
    """
    # What it makes of the sites so far is the state itself, plus a rest of this Gram matrix.
    same = np.eye(len(operator[0]))[first]
    rest = np.zeros((len(same), len(same)))
    for tensor, state in zip(operator, states):
        images = np.einsum("loir,i->olr", tensor, state)
        means = np.tensordot(state.conj(), images, 1)
        away = same @ (images - state[:, None, None] * means)
        rest = (images.conj().mT @ rest @ images).sum(axis=0) + away.conj().T @ away
        same = same @ means
    return float(rest[last, last].real)


def unit(size: float, weights: Array, site_variance: Callable[[], float]) -> float:
    """The unit of energy.

    Args:
        size: That of a typical term.
        weights: Those of the Pauli strings.
        site_variance: Finds what each site adds to the variance. It is called only if some weight
            is far below the size.
    """
    if size <= _STIFF * abs(weights[weights != 0]).min():
        return size
    spread = math.sqrt(max(site_variance(), 0))
    return spread if _RESOLVED * size < spread < size / _STIFF else size
