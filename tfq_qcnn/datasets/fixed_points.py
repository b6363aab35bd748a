"""Training data without a Hamiltonian, after Liu, Smith, Knap and Pollmann (arXiv:2211.11786).

A shallow circuit that keeps a symmetry cannot change a phase. So each phase's simplest state,
scrambled by such circuits, stands for the whole phase.
"""

import numpy as np
import scipy.linalg

from tfq_qcnn.checks import Array, check_count
from tfq_qcnn.datasets.examples import Examples
from tfq_qcnn.datasets.labels import Labels
from tfq_qcnn.pauli import PAULIS
from tfq_qcnn.physics import FAMILIES
from tfq_qcnn.states import KINDS
from tfq_qcnn.states.windowing import Windowing
from tfq_qcnn.states.windows import Windows, as_measured

# Those that keep the product of all X, followed by complex conjugation.
_GENERATORS = ("IZ", "ZI", "XZ", "ZX", "YZ", "ZY")
_LAYERS = 2
# A window of so many spins is cut from a ring of 14.
_WIDEST = 8
# So many amplitudes at a time stay in the processor's cache.
_AMPLITUDES_AT_ONCE = 2**15


def fixed_points(
    window: int = 6, seed: int = 0, *, count: int = 1500, strength: float = 0.5
) -> Examples:
    """Windows of the product, GHZ and cluster states after two brick layers of symmetric gates.

    The classes are those of `"cluster_zz"`, whose cluster state has `ZXZ = -1`.

    Args:
        window: The number of neighbouring spins.
        seed: Fixes the gates.
        count: The number of examples, a third for each phase.
        strength: The largest angle of each of a gate's six generators.

    Returns:
        Labelled windows `(count, 2**window, 2**window)`.

    Raises:
        ValueError: If the window has more than 8 spins, or the strength is negative.

    >>> fixed_points(4, count=30).states.shape
    (30, 16, 16)
    """
    check_count("window", window)
    check_count("count", count, minimum=3)
    check_count("seed", seed, minimum=0)
    if window > _WIDEST or not 0 <= strength < np.inf:
        raise ValueError(f"Expected a window of at most {_WIDEST}, and a finite strength from 0.")
    # No window's light cone may reach round the ring.
    n_qubits, random = window + window % 2 + 2 * _LAYERS + 2, np.random.RandomState(seed)
    bits = np.indices([2] * n_qubits).reshape(n_qubits, -1)
    cluster = (-1.0) ** (bits * np.roll(bits, 1, 0) + bits).sum(axis=0)
    ideal = np.array([np.ones_like(cluster), np.ptp(bits, axis=0) == 0, cluster])
    generators = [np.kron(*(PAULIS["IXYZ".index(p)] for p in pair)) for pair in _GENERATORS]
    labels, step = np.arange(count) % 3, max(_AMPLITUDES_AT_ONCE >> n_qubits, 1)
    angles = random.uniform(-strength, strength, (count, _LAYERS, len(generators)))
    gates = scipy.linalg.expm(-0.5j * np.tensordot(angles, generators, 1))
    # Even and odd sites differ, so a window begins on each.
    places = [range(window), range(1, window + 1)]
    states = np.empty((count, 2**window, 2**window), complex)
    for some in (slice(first, first + step) for first in range(0, count, step)):
        scrambled = _scrambled(ideal[labels[some]], gates[some])
        states[some] = as_measured(KINDS["vectors"].reduced(scrambled, places), None)
    windows = Windows(states, Windowing(size=window))
    return Examples(windows, Labels(labels, FAMILIES["cluster_zz"].phases))


def _scrambled(states: Array, gates: Array) -> Array:
    """Each state after its own gate for each layer, on every second bond of a ring."""
    count, n_amplitudes = states.shape
    for layer in gates.swapaxes(0, 1):
        # Each gate acts on the first two sites, and leaves them as the last.
        for _ in range(n_amplitudes.bit_length() // 2):
            states = states.reshape(count, 4, -1).mT @ layer.mT
        states = states.reshape(count, 2, -1).mT
    return states.reshape(count, -1)
