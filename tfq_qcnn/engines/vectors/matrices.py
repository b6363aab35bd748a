"""Builds the real matrices of all blocks from those of their cells, in a few ops.

All index arithmetic is done once, as tables of places, and a run only gathers and multiplies.
A block has a *variant* for each value of its controls. In each, a cell is spread over the window:
a cell's matrix `m` on qubit 1, in the window `[0, 1]`, puts `m[r, c]` at `[r, c]` and at
`[2 + r, 2 + c]`. The spread cells are the leaves of a tree of products. Last, each complex entry
`a + ib` becomes the real square `[[a, b], [-b, a]]`, in the order of the pass's axes.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import sympy
import tensorflow as tf

from tfq_qcnn.circuits.cells import Cell
from tfq_qcnn.engines.angles import take
from tfq_qcnn.engines.unitaries import CellMatrices, Products, axis_bits, spelt, spread
from tfq_qcnn.engines.vectors.axes import PART, Pass


class BlockMatrices:
    """For each pass, real matrices `[window_in, window_out]`, stacked if it has controls."""

    def __init__(
        self, cells: Sequence[Cell], passes: Sequence[Pass], symbols: Sequence[sympy.Symbol]
    ) -> None:
        cells = [*cells, Cell(())]
        self._cells = CellMatrices(cells, symbols)
        self._counts = [2 ** len(one.controls) for one in passes]
        self._size = size = 2 ** (len(passes[0].window_out) - 1)
        variants = [
            (one, dict(zip(one.controls, values)))
            for one in passes
            for values in itertools.product((0, 1), repeat=len(one.controls))
        ]
        self._products = Products([len(one.cells) for one, _ in variants])

        sources, places = [], []
        for leaf, (chain, place) in enumerate(self._products.leaves):
            one, controls = variants[chain]
            cell = one.cells[place] if place < len(one.cells) else -1
            window = tuple(one.window_out[:-1])
            at, entry = spread(cells[cell].qubits, self._cells.width, window, controls)
            sources.append(self._cells.starts[cell] + entry)
            places.append(leaf * size**2 + at)
        self._sources, self._places = np.concatenate(sources), np.concatenate(places)

        # Multiplying by a + ib takes the row (x, y) to (ax - by, bx + ay).
        half = len(variants) * size**2
        layout = np.array([[0, half], [2 * half, 0]])
        self._real_form = []
        for (one, _), start in zip(variants, np.argsort(self._products.chains) * size**2):
            rows, columns = axis_bits(one.window_in), axis_bits(one.window_out)
            row, column = (spelt(bits, one.window_out[:-1]) for bits in (rows, columns))
            parts = layout[rows[PART][:, None], columns[PART]]
            self._real_form.append(start + row[:, None] * size + column + parts)

    def __call__(self, parameters: tf.Tensor) -> list[tf.Tensor]:
        shape = [len(self._products.leaves), self._size, self._size]
        entries = take(self._cells(parameters), self._sources)
        leaves = tf.math.unsorted_segment_sum(entries, self._places, np.prod(shape))
        products = self._products(tf.reshape(leaves, shape))
        real, imaginary = tf.math.real(products), tf.math.imag(products)
        matrices = take(tf.concat([real, imaginary, -imaginary], 0), np.array(self._real_form))
        blocks = tf.split(
            tf.reshape(matrices, [-1, 2 * self._size]), [2 * self._size * n for n in self._counts]
        )
        return [
            b if n == 1 else tf.reshape(b, [n, -1, 2 * self._size])
            for b, n in zip(blocks, self._counts)
        ]
