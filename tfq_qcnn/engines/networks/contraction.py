"""Contracts the states, the gates and their conjugates exactly, as one tensor network."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import cotengra
import tensorflow as tf

from tfq_qcnn.circuits.cells import Cell
from tfq_qcnn.engines.devices import matmul
from tfq_qcnn.engines.transposes import transposed
from tfq_qcnn.engines.unitaries import CellMatrices, axis_bits, spelt

Index = tuple[Any, ...]
BATCH: Index = ("batch",)

# Annealing gains a factor of up to a million on a greedy order, so beyond this it is hopeless.
_HOPELESS = 1e19
# Below this cost, another annealing takes longer than it saves.
_CHEAP = 2e10
_MOST_ANNEALINGS = 4


class Order(NamedTuple):
    """Pairs to contract, where each result takes the next number, and what they cost one state.

    Attributes:
        written: The elements of all intermediate tensors.
        peak: The most of those that are needed at once.
    """

    pairs: list[tuple[int, int]]
    multiplications: float
    written: float
    peak: float


class Network:
    """Which tensors share which indices.

    A gate that is diagonal in a qubit shares that qubit's index with its neighbours, and each
    qubit's last index is shared by the ket and the bra, which traces or measures it.

    For two sites and a CNOT from 0 to 1, the ket has the tensors `(w0, bond)`, `(bond, w1)` and
    `(w0, w1, w1')`. The control keeps its wire `w0`, and the target gets a new one. The bra has a
    `bond` and a `w1` of its own, and shares `w0` and `w1'`.
    """

    def __init__(
        self, cells: Sequence[Cell], matrices: CellMatrices, n_sites: int, measured: Sequence[int]
    ) -> None:
        flips = Counter(q for cell in cells for q in cell.qubits if cell.active >> q & 1)
        self._inputs: list[tuple[Index, ...]] = []
        for side in ("ket", "bra"):
            done: Counter[int] = Counter()

            def wire(qubit: int, side: str = side, done: Counter[int] = done) -> Index:
                return "wire", qubit, done[qubit], side if done[qubit] < flips[qubit] else None

            for site in range(n_sites):
                left, right = (
                    [("bond", cut, side)] * (0 < cut < n_sites) for cut in (site, site + 1)
                )
                self._inputs.append((*left, wire(site), *right))
            for cell in cells:
                before = [wire(qubit) for qubit in cell.qubits]
                done.update(flipped := [q for q in cell.qubits if cell.active >> q & 1])
                self._inputs.append((*before, *map(wire, flipped)))
        self._output = tuple(wire(qubit) for qubit in measured)
        self._n_sites = n_sites

        self.entries = []
        """For each cell, where its tensor's entries are among those that `matrices` returns."""
        for cell, start in zip(cells, matrices.starts):
            after = [~q if cell.active >> q & 1 else q for q in cell.qubits]
            bits = axis_bits([*cell.qubits, *(axis for axis in after if axis < 0)])
            row, column = (
                spelt(bits, axes) << matrices.width - len(axes) for axes in (cell.qubits, after)
            )
            self.entries.append(start + (row << matrices.width) + column)

    def order(self, bond: int) -> Order:
        """A cheap order of contraction for states of this bond dimension."""
        return _order(tuple(self._inputs), self._output, bond)

    def contract(self, states: tf.Tensor, entries: tf.Tensor, order: Order) -> tf.Tensor:
        """The table `[batch, 2**measured]`, from the joined `entries` of the cells."""
        dimensions = [
            tf.shape(states)[axis] if states.shape[axis] is None else states.shape[axis]
            for axis in (0, 2)
        ]

        @functools.cache
        def size(n_batches: int, n_bonds: int, n_wires: int) -> Any:
            return dimensions[0] ** n_batches * dimensions[1] ** n_bonds * 2**n_wires

        def extent(indices: Sequence[Index]) -> Any:
            kinds = Counter(index[0] for index in indices)
            return size(kinds["batch"], kinds["bond"], kinds["wire"])

        tensors = []
        for side in (states, entries), (tf.math.conj(states), tf.math.conj(entries)):
            sites = tf.unstack(side[0], self._n_sites, axis=1)
            sites[0] = sites[0][:, :1]
            sites[-1] = sites[-1][..., :1]
            tensors += sites + (
                tf.split(side[1], list(map(len, self.entries))) if self.entries else []
            )
        is_site = itertools.cycle([True] * self._n_sites + [False] * len(self.entries))
        names = [[BATCH] * site + list(indices) for indices, site in zip(self._inputs, is_site)]
        uses = Counter(itertools.chain(*names, [BATCH], self._output))

        for i, j in order.pairs:
            i, j = sorted((i, j), key=lambda k: -len(names[k]))
            shared = [index for index in names[i] if index in names[j]]
            uses.subtract(shared)
            summed = [index for index in shared if uses[index] == 1]
            stacked = [index for index in shared if uses[index] > 1]
            rows, columns = ([index for index in names[k] if index not in shared] for k in (i, j))
            factors = [
                tf.reshape(
                    transposed(tensors[k], names[k], [*itertools.chain(*axes)], extent),
                    [*map(extent, axes)],
                )
                for k, axes in ((i, (stacked, rows, summed)), (j, (stacked, summed, columns)))
            ]
            tensors.append(matmul(*factors))
            names.append(stacked + rows + columns)
        traced = [index for index in names[-1] if index not in (BATCH, *self._output)]
        result = transposed(tensors[-1], names[-1], [BATCH, *self._output, *traced], extent)
        table = tf.reduce_sum(
            tf.reshape(tf.math.real(result), [-1, extent(self._output), extent(traced)]), 2
        )
        return table


@functools.lru_cache(maxsize=8)
def _order(inputs: tuple[tuple[Index, ...], ...], output: tuple[Index, ...], bond: int) -> Order:
    symbols = {
        index: cotengra.get_symbol(n)
        for n, index in enumerate(dict.fromkeys(itertools.chain(*inputs)))
    }
    tree = cotengra.array_contract_tree(
        [[symbols[index] for index in indices] for indices in inputs],
        [symbols[index] for index in output],
        {symbol: bond if index[0] == "bond" else 2 for index, symbol in symbols.items()},
        optimize="greedy",
    )
    if tree.contraction_cost() > _HOPELESS:
        return Order([], math.inf, math.inf, math.inf)
    for seed in range(_MOST_ANNEALINGS):
        before = tree.contraction_cost()
        tree.simulated_anneal_(tsteps=40, numiter=20, minimize="combo", seed=seed)
        if not _CHEAP < tree.contraction_cost() < before / 2:
            break
    return Order(
        list(tree.get_ssa_path()), tree.contraction_cost(), tree.total_write(), tree.peak_size()
    )
