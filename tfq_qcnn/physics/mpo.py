"""Hamiltonians as matrix product operators: a tensor `[left, out, in, right]` for each site.

A channel on a bond stands for the letters so far of the strings that cross it. Channel 0 means
that none has begun, and channel 1 that one has ended. For `-Z0 Z1 - Z0 Z2`, both bonds have a
third channel for "Z on site 0", and sites 1 and 2 each lead from it to channel 1 with `-Z`.
"""

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.physics.paulis import LETTERS, PauliSum

BEGIN, END = 0, 1


def operator(strings: PauliSum, n_qubits: int) -> list[Array]:
    """The sum of the strings, on `n_qubits` sites."""
    channels: list[dict[tuple[int, ...], int]] = [{} for _ in range(n_qubits + 1)]
    entries: list[dict[tuple[int, int, int], complex]] = [{} for _ in range(n_qubits)]
    for string, weight in strings.items():
        letters, factor = string.letters(n_qubits)
        support = np.flatnonzero(letters).tolist() or [0]
        left = BEGIN
        for site in range(support[0], support[-1]):
            known = channels[site + 1]
            right = known.setdefault(tuple(letters[support[0] : site + 1]), len(known) + 2)
            entries[site][left, letters[site], right] = 1
            left = right
        last, key = entries[support[-1]], (left, letters[support[-1]], END)
        last[key] = last.get(key, 0) + weight * factor
    is_real = not any(value.imag for site in entries for value in site.values())
    sizes = [len(known) + 2 for known in channels]
    tensors = []
    for site, values in enumerate(entries):
        tensor = np.zeros((sizes[site], 4, sizes[site + 1]), complex)
        for place, value in {(BEGIN, 0, BEGIN): 1, (END, 0, END): 1, **values}.items():
            tensor[place] = value
        tensors.append(np.einsum("lar,aoi->loir", tensor.real if is_real else tensor, LETTERS))
    return _compressed(tensors)


def _compressed(tensors: list[Array]) -> list[Array]:
    """Joins channels that go on alike, as most do when every pair of sites is coupled."""
    for site in range(len(tensors) - 1, 0, -1):
        tensor, before = tensors[site], tensors[site - 1]
        rows = tensor[2:].reshape(len(tensor) - 2, tensor[0].size)
        mixing, values, _ = np.linalg.svd(rows, full_matrices=False)
        mixing = mixing[:, values > 1e-13]
        kept = (mixing.conj().T @ rows).reshape(-1, *tensor.shape[1:])
        tensors[site] = np.concatenate([tensor[:2], kept])
        tensors[site - 1] = np.concatenate([before[..., :2], before[..., 2:] @ mixing], axis=3)
    return tensors


def mirrored(tensors: list[Array]) -> list[Array]:
    """The same operator, or the same state, read from right to left."""
    return [tensor.swapaxes(0, -1) for tensor in tensors[::-1]]


def expectation(bra: list[Array], tensors: list[Array], ket: list[Array]) -> float:
    """The real part of the matrix element between two states of tensors `[left, 2, right]`."""
    so_far = np.eye(len(tensors[0]))[None, BEGIN, :, None]
    for above, tensor, below in zip(bra, tensors, ket):
        # The axes are the bra's bond, the channel with the site, and the ket's bond.
        (left, _, _, right), columns = tensor.shape, below.shape[2]
        so_far = (so_far @ below.reshape(len(below), -1)).reshape(len(above), 2 * left, columns)
        so_far = tensor.transpose(1, 3, 0, 2).reshape(2 * right, -1) @ so_far
        so_far = above.reshape(2 * len(above), -1).conj().T @ so_far.reshape(2 * len(above), -1)
        so_far = so_far.reshape(-1, right, columns)
    return float(so_far[0, END, 0].real)
