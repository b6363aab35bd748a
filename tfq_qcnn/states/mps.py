"""Batches of matrix product states, as one array `(batch, sites, bond, 2, bond)`.

A state's amplitude for the bits `s` is the top left entry of the product of the matrices
`array[b, i, :, s[i], :]`. Smaller bonds are padded with zeros. No canonical form is needed.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from tfq_qcnn.checks import Array, refuse_rows, shape_error
from tfq_qcnn.states.kind import Kind, Shape, as_batch

Chain = list[Array]
"""One state as a tensor `[left, 2, right]` for each site."""


class MPS(Kind):
    name, rank, advice = "mps", 5, "Pad every site to one bond dimension."

    def shape(self, n_qubits: int) -> tuple[int | None, ...]:
        return n_qubits, None, 2, None

    def n_qubits(self, batch: Array) -> int:
        return batch.shape[1]

    def from_objects(self, inputs: Any) -> Array | None:
        found = chains(inputs)
        return padded(found) if found else None

    def check_shape(self, shape: Shape, n_qubits: int) -> None:
        super().check_shape(shape, n_qubits)
        if shape[2] != shape[4]:
            raise shape_error("states", "(batch, sites, bond, 2, bond)", shape, self.advice)

    def check_values(self, batch: Array) -> None:
        overlaps = np.zeros((len(batch), batch.shape[2], batch.shape[2]))
        overlaps[:, 0, 0] = 1
        with np.errstate(all="ignore"):
            for site in np.moveaxis(batch, 1, 0):
                site = np.moveaxis(site / abs(site).max(axis=(1, 2, 3), keepdims=True), 2, 0)
                overlaps = (site.conj().mT @ overlaps @ site).sum(axis=0)
                overlaps /= overlaps.trace(axis1=1, axis2=2)[:, None, None]
        refuse_rows(
            ~(overlaps[:, 0, 0].real > 0),
            "Expected finite states that can be normalised, but state {} is not one. Remove it.",
        )

    def reduced(self, batch: Array, places: Sequence[Sequence[int]]) -> Array:
        # A window that wraps round a ring would cost the whole chain.
        starts = [qubits[0] for qubits in places if qubits[-1] >= qubits[0]]
        chains = (carried(list(state), np.eye(1, len(state[0]))) for state in batch)
        return np.array(
            [reduced(chain, end[:, :1], starts, len(places[0])) for chain, end in chains]
        )

    def joined(self, batches: Sequence[Array]) -> Array:
        chains = [list(state) for batch in batches for state in batch]
        return padded(chains) if chains and len(batches) > 1 else batches[0]


def chains(inputs: Any) -> list[Chain]:
    """Any states in `inputs` that are quimb's, TeNPy's or lists of tensors. One alone will do."""
    if _chain(inputs):
        return [_chain(inputs)]
    is_list = isinstance(inputs, (list, tuple)) and inputs and _chain(inputs[0])
    return [_chain(state) for state in inputs] if is_list else []


def _chain(state: Any) -> Chain:
    """Objects are known by their methods, which spares importing their libraries."""
    if hasattr(state, "permute_arrays") and not state.cyclic:
        state = state.copy()
        state.permute_arrays("lpr")
        first, *middle, last = (state[site].data for site in state.sites)
        tensors = [first[None], *middle, last[..., None]]
    elif hasattr(state, "get_B") and state.bc == "finite":
        # TeNPy sorts a site's states by their charge. Undone, a spin's first state is up.
        tensors = [
            state.get_B(index).transpose(["vL", "p", "vR"]).to_ndarray()[:, np.argsort(site.perm)]
            for index, site in enumerate(state.sites)
        ]
    elif hasattr(state, "permute_arrays") or hasattr(state, "get_B"):
        raise ValueError("Expected matrix product states of finite chains with open ends.")
    elif isinstance(state, (list, tuple)) and state and getattr(state[0], "ndim", 0) == 3:
        tensors = list(map(np.asarray, state))
    else:
        return []
    for site, (tensor, after) in enumerate(zip(tensors, tensors[1:] + tensors[:1])):
        expected = (1 if site == 0 else len(tensor), 2, len(after))
        if tensor.shape != expected:
            advice = "Pass (left, 2, right), with bonds of 1 at the two ends."
            raise shape_error(f"a tensor for site {site}", str(expected), tensor.shape, advice)
    return tensors


def padded(states: Sequence[Chain]) -> Array:
    """One array for chains of one length."""
    if len(set(map(len, states))) > 1 or not states[0]:
        raise ValueError(f"Expected chains of one length, but got {set(map(len, states))} sites.")
    sites = [site for chain in states for site in chain]
    bond = max(len(site) for site in sites)
    array = np.zeros((len(sites), bond, 2, bond), np.result_type(*{site.dtype for site in sites}))
    for room, site in zip(array, sites):
        room[: len(site), :, : site.shape[2]] = site
    return array.reshape(len(states), -1, bond, 2, bond)


def carried(
    tensors: Chain,
    carry: Array,
    factorise: Callable[[Array], tuple[Any, ...]] = np.linalg.qr,
) -> tuple[Chain, Array]:
    """`carry` times the tensors, as isometries times a matrix on their right."""
    isometries = []
    for tensor in tensors:
        matrix = (carry @ tensor.reshape(len(tensor), -1)).reshape(2 * len(carry), -1)
        isometry, carry = factorise(matrix / np.linalg.norm(matrix))[:2]
        isometries.append(isometry.reshape(-1, 2, isometry.shape[1]))
    return isometries, carry


def reduced(isometries: Chain, end: Array, starts: Collection[int], size: int) -> Array:
    """The sum of the density matrices of `size` sites from each of `starts`, in one pass.

    Whatever lies to the left of an isometry traces out to the identity, and `end` is what lies to
    the right of them all.
    """
    right, starts = end @ end.conj().T, set(starts)
    total: Any = 0
    for stop in range(len(isometries), min(starts) + size - 1, -1):
        if stop - size in starts:
            ket = isometries[stop - size]
            for tensor in isometries[stop - size + 1 : stop]:
                ket = ket.reshape(-1, len(tensor)) @ tensor.reshape(len(tensor), -1)
            ket = ket.reshape(-1, 2**size, len(right)).swapaxes(0, 1)
            total += (ket @ right).reshape(2**size, -1) @ ket.reshape(2**size, -1).conj().T
        last = isometries[stop - 1]
        right = (last @ right).reshape(len(last), -1) @ last.reshape(len(last), -1).conj().T
    return total


def checked(states: Any, n_qubits: int | None = None) -> Array:
    """The padded batch, for what takes no other kind of state."""
    kind, batch = as_batch(states)
    if kind.name != MPS.name:
        raise ValueError(f"Expected matrix product states, but got {kind.name}.")
    return kind.checked(batch, n_qubits)


def sample(state: Array, gates: Iterable[Array], shots: int, random: np.random.Generator) -> Array:
    """Bits `(shots, sites)`, measured after `gates` on one block of sites after another.

    A gate is one matrix, or one for each shot.
    """
    # With isometries on the right, a block's chances need only what was drawn on its left.
    backwards, end = carried([tensor.T for tensor in state[::-1]], np.eye(1, len(state[0])))
    sites, drawn, columns = (
        (tensor.T for tensor in backwards[::-1]),
        np.tile(end[:, 0], (shots, 1)),
        [],
    )
    for gate in gates:
        size = gate.shape[-1].bit_length() - 1
        for tensor in itertools.islice(sites, size):
            drawn = drawn.reshape(-1, len(tensor)) @ tensor.reshape(len(tensor), -1)
        drawn = gate @ drawn.reshape(shots, 2**size, -1)
        edges = (abs(drawn) ** 2).sum(axis=2).cumsum(axis=1)
        outcomes = (edges < random.random((shots, 1)) * edges[:, -1:]).sum(axis=1)
        drawn = drawn[np.arange(shots), outcomes]
        drawn /= np.linalg.norm(drawn, axis=1, keepdims=True)
        columns.append(outcomes[:, None] >> np.arange(size)[::-1] & 1)
    return np.concatenate(columns, axis=1).astype(np.int8)
