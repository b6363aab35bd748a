"""Adds Schmidt states without weight to a uniform state, which leaves it as it is."""

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics.energies import Point
from tfq_qcnn.physics.preconditioner import CHEAPEST
from tfq_qcnn.physics.uniform import UniformState, isometries

# Noise of this length on each new state breaks any symmetry that the start has by accident.
_NOISE = 0.01
# A weight below this is rounding.
_LIGHTEST = 1e-15


def at_random(state: UniformState, bond: int) -> UniformState:
    """Adds random states."""
    cells, states, old, _ = state.tensors.shape
    random = np.random.RandomState(bond)
    tensors = np.zeros((cells, states, bond, bond), state.tensors.dtype)
    # Random states for them to lead to also break any symmetry that the start has by accident.
    tensors[..., old:] = random.standard_normal((cells, states, bond, bond - old))
    if np.iscomplexobj(tensors):
        tensors[..., old:] += 1j * random.standard_normal((cells, states, bond, bond - old))
    tensors[:, :, old:] *= 0.03
    tensors[..., :old, :old] = state.tensors
    return UniformState(isometries(tensors), np.pad(state.weights, [(0, 0), (0, bond - old)]))


def where_needed(
    point: Point, weights: Array, bases: Array, bond: int
) -> tuple[UniformState, float]:
    """Adds the states that the Hamiltonian of two cells leads to most.

    That is the subspace expansion of Zauner-Stauber and others (arXiv:1701.07035, appendix B), with
    a randomised range finder for the singular vectors (Halko, Martinsson and Tropp,
    arXiv:0909.4061).

    Args:
        point: A state whose gradient is known.
        weights: Its Schmidt weights `(cells, old bond)`.
        bases: Their vectors, as columns.
        bond: The new bond dimension.

    Returns:
        The wider state, and about what a first step into the new states will gain.
    """
    cells, states, old, _ = point.tensors.shape
    gradient = point.two_cell_gradient(bases / np.sqrt(weights[:, None] + _LIGHTEST))
    random = np.random.RandomState(bond)
    sketch = gradient @ random.standard_normal((states * old, bond - old))
    columns = np.linalg.qr(gradient @ (gradient.conj().mT @ sketch))[0]
    gain = float(np.linalg.norm(columns.conj().mT @ gradient)) ** 2 / cells / CHEAPEST
    tensors = np.zeros((cells, states, bond, bond), point.tensors.dtype)
    tensors[:, :, :old, :old] = point.tensors @ bases[:, None]
    tensors[:, :, :old, old:] = columns.reshape(cells, states, old, -1)
    tensors[:, :, :old] = np.roll(bases, 1, axis=0).conj().mT[:, None] @ tensors[:, :, :old]
    noise = random.standard_normal((cells, states, bond, bond - old))
    tensors[..., old:] += _NOISE / np.sqrt(bond) * noise
    return UniformState(isometries(tensors), np.pad(weights, [(0, 0), (0, bond - old)])), gain
