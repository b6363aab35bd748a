"""Windows: the density matrix of a few neighbouring spins, averaged along the chain."""

import functools
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from tfq_qcnn.checks import Array, check_choice, check_count, check_memory
from tfq_qcnn.options import Count, Options, Whole, takes
from tfq_qcnn.states import mps
from tfq_qcnn.states.densities import MOST_QUBITS
from tfq_qcnn.states.kind import KINDS, as_batch

Size = Annotated[Count, Field(le=MOST_QUBITS)]

BASES = {"X": [[1, 1], [1, -1]], "Y": [[1, 1], [1j, -1j]], "Z": [[2**0.5, 0], [0, 2**0.5]]}
"""Each basis's two states, as columns, times √2."""

_WIDEST_MARGIN = 8
_NUMBERS_AT_ONCE = 2**20


class Places(Options):
    """Where along the chain the windows are taken."""

    periodic: bool = False
    """Whether the chain is a ring, round which windows wrap."""
    stride: Count = 1
    """The step from one window to the next. Where bonds alternate, 2 keeps even and odd apart."""
    margin: Whole | None = None
    """The sites left out at each end. On an open chain the default is a quarter of those beside one
    window, and at most 8."""

    def of(self, n_qubits: int, size: int) -> list[list[int]]:
        """The qubits of each window."""
        check_count("the window", size)
        margin = min((n_qubits - size) // 4, _WIDEST_MARGIN) if self.margin is None else self.margin
        first, last = -(-margin // self.stride) * self.stride, n_qubits - size - margin
        if self.periodic:
            if self.margin:
                raise ValueError("Expected no margin on a ring, which has no ends.")
            first, last = 0, n_qubits - 1
        elif self.margin is None:
            first = min(first, last // self.stride * self.stride)
        if not 0 <= first <= last or size > min(n_qubits, MOST_QUBITS):
            raise ValueError(
                f"Expected a window of at most {MOST_QUBITS} qubits that fits in the chain of "
                f"{n_qubits}, beside any margin, but got {size}."
            )
        starts = range(first, last + 1, self.stride)
        return [[(start + step) % n_qubits for step in range(size)] for start in starts]


@takes(Places)
def windows(states: Any, size: int, *, basis: str | None = None, **options: Any) -> Array:
    """Each state's window `(batch, 2**size, 2**size)`, in a time that is linear in the length.

    Args:
        states: State vectors, density matrices, or matrix product states: quimb's, TeNPy's, lists
            of tensors `(left, 2, right)`, or one padded array. Chains may differ in length.
        size: The number of neighbouring spins.
        basis: `"X"`, `"Y"` or `"Z"` keeps only what measuring every spin in that basis shows.

    >>> windows([[1, 0, 0, 0, 0, 0, 0, 1]], 1)
    array([[[0.5, 0. ],
            [0. , 0.5]]])
    """
    chains = mps.chains(states)
    if len(chains) > 1:
        return np.concatenate([windows(one, size, basis=basis, **options) for one in chains])
    kind, batch = as_batch(states)
    n_qubits = kind.n_qubits(batch)
    places = Places.checked(options).of(n_qubits, size)
    # A window is how a density matrix that is too large for a model gets into one.
    if kind.name != "densities" or batch.shape[1:] != (2**n_qubits,) * 2:
        kind.checked(batch)
    kind.check_values(batch)
    check_memory(
        f"{len(batch):,} windows of {size} qubits", 48 * len(batch) * 4**size, "Take fewer."
    )
    count = max(_NUMBERS_AT_ONCE // np.size(batch[:1]), 1) if len(batch) else 1
    parts = [
        kind.reduced(batch[first : first + count], places)
        for first in range(0, max(len(batch), 1), count)
    ]
    return as_measured(np.concatenate(parts), basis)


def as_measured(matrices: Array, basis: str | None) -> Array:
    """Density matrices of trace 1, with only what measuring in any `basis` shows."""
    matrices = matrices / np.einsum("bii->b", matrices).real[:, None, None]
    if basis is None:
        return matrices
    check_choice("basis", basis, BASES)
    one = np.array(BASES[basis]) / 2**0.5
    states = functools.reduce(np.kron, [one] * KINDS["densities"].n_qubits(matrices))
    chances = (states.conj() * (matrices @ states)).sum(axis=1).real
    return states * chances[:, None] @ states.conj().T


def basis_of(matrices: Array) -> str | None:
    """The one basis in which all these density matrices are diagonal, if there is one."""
    some = as_measured(matrices[:: len(matrices) // 32 + 1], None)
    return next((b for b in "ZXY" if np.allclose(as_measured(some, b), some, atol=1e-7)), None)
