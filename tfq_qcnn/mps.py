"""Batches of matrix product states, as one array `(batch, sites, bond, 2, bond)`.

A state's amplitude for the bits `s` is the top left entry of the product of the matrices
`array[b, i, :, s[i], :]`. Smaller bonds are padded with zeros. No canonical form is needed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfq_qcnn.checks import shape_error

RANK = 5


def is_mps_list(inputs: Any) -> bool:
    """Whether `inputs` is a list of quimb's states, without importing quimb."""
    return (
        isinstance(inputs, (list, tuple)) and bool(inputs) and hasattr(inputs[0], "permute_arrays")
    )


def from_quimb(states: Sequence[Any]) -> NDArray[Any]:
    """One padded array for a list of `quimb.tensor.MatrixProductState`s with open ends."""
    chains = []
    for index, state in enumerate(states):
        if state.cyclic or state.L != states[0].L or {*map(state.phys_dim, state.sites)} != {2}:
            raise ValueError(
                f"Expected open chains of {states[0].L} qubits, but state {index} is not one."
            )
        state = state.copy()
        state.permute_arrays("lpr")
        first, *middle, last = (state[site].data for site in state.sites)
        chains.append([first[None], *middle, last[..., None]])
    return padded(chains)


def padded(chains: Sequence[Sequence[NDArray[Any]]]) -> NDArray[Any]:
    """One array for chains of tensors `[left, 2, right]`."""
    sites = [site for chain in chains for site in chain]
    bond = max(len(site) for site in sites)
    array = np.zeros((len(sites), bond, 2, bond), np.result_type(*{site.dtype for site in sites}))
    for room, site in zip(array, sites):
        room[: len(site), :, : site.shape[2]] = site
    return array.reshape(len(chains), -1, bond, 2, bond)


def joined(batches: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Several batches as one. Matrix product states are padded to the largest bond."""
    if batches[0].ndim != RANK:
        return np.concatenate(batches)
    bond = max(batch.shape[2] for batch in batches)
    widths = [(0, bond - batch.shape[2]) for batch in batches]
    return np.concatenate(
        [np.pad(b, [(0, 0), (0, 0), w, (0, 0), w]) for b, w in zip(batches, widths)]
    )


def check_mps_shape(shape: Sequence[int | None], n_qubits: int) -> None:
    """Refuses any shape but `(batch, n_qubits, bond, 2, bond)`."""
    if (shape[1], shape[3]) != (n_qubits, 2) or shape[2] != shape[4]:
        expected = f"(batch, {n_qubits}, bond, 2, bond)"
        raise shape_error(
            "matrix product states", expected, shape, "Pad every site to one bond dimension."
        )


def check_mps(states: ArrayLike) -> NDArray[Any]:
    """Returns `states`, unless one is zero or not finite."""
    array = np.asarray(states)
    check_mps_shape(array.shape, array.shape[1])
    overlaps = np.zeros((len(array), array.shape[2], array.shape[2]))
    overlaps[:, 0, 0] = 1
    with np.errstate(all="ignore"):
        for site in np.moveaxis(array, 1, 0):
            site = np.moveaxis(site / abs(site).max(axis=(1, 2, 3), keepdims=True), 2, 0)
            overlaps = (site.conj().mT @ overlaps @ site).sum(axis=0)
            overlaps /= overlaps.trace(axis1=1, axis2=2)[:, None, None]
    for row in np.flatnonzero(~(overlaps[:, 0, 0].real > 0)):
        raise ValueError(
            f"Expected finite states that can be normalised, but state {row} is not one. "
            "Mend or remove it."
        )
    return array
