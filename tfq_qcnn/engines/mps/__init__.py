"""The engine for matrix product states: exact while that is affordable, and truncated beyond."""

import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfq_qcnn.circuits.cells import Cell, Factor, fuse
from tfq_qcnn.engines.angles import take
from tfq_qcnn.engines.base import Program, working_precision
from tfq_qcnn.engines.gates import CellMatrices, axis_bits, spelt
from tfq_qcnn.engines.gradients import Decorator
from tfq_qcnn.engines.mps.network import Network
from tfq_qcnn.engines.mps.tape import Tape
from tfq_qcnn.engines.mps.truncation import MAX_BOND, evolve
from tfq_qcnn.engines.pieces import in_pieces

MOST_MULTIPLICATIONS = 5e11
"""What the exact contraction of one state may cost."""
MOST_BYTES = 2**32
"""What the exact contraction of one piece of a batch may hold."""

_MOST_MOVES = 200_000
_MOST_MEASURED = 10
# Stands in for a bond dimension or a batch size that the graph leaves open.
_OPEN_BOND, _OPEN_BATCH = 16, 32
_SWAP = np.eye(4)[[0, 2, 1, 3]]


class MPSEngine:
    """Simulates a program on padded states `[batch, sites, bond, 2, bond]`."""

    def __init__(self, program: Program) -> None:
        self._n_sites, self._tolerance = len(program.qubits), program.tolerance
        self._measured = [program.qubits.index(qubit) for qubit in program.measured]
        cells = fuse(program.steps, program.qubits)
        self._cells = [*cells, Cell((0, 1), [Factor((0, 1), _SWAP, 0 * _SWAP)])]
        self._is_real = all(
            f.exponent is None and not f.fixed.imag.any() for cell in cells for f in cell.factors
        )
        self._matrices = CellMatrices(self._cells, program.symbols)
        self._network = Network(cells, self._matrices, self._n_sites, self._measured)

    def __call__(self, states: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        table, errors = self.estimate(states, parameters)
        if errors is None:
            return table
        message = (
            f"Truncating to bond dimension {MAX_BOND} would move a probability by more than the "
            f"tolerance {self._tolerance}. Use a shallower circuit, states of a smaller bond "
            "dimension, or a larger tolerance=."
        )
        with tf.control_dependencies(
            [tf.Assert(~tf.reduce_any(errors > self._tolerance), [message])]
        ):
            return tf.identity(table)

    def estimate(
        self, states: tf.Tensor, parameters: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor | None]:
        """The table, and each row's estimated error, or `None` if it is exact."""
        bond = states.shape[2] or _OPEN_BOND
        order = self._network.order(bond)
        precision = working_precision(parameters)
        # A gradient holds every intermediate tensor, as it was made and once transposed.
        held = 2 * order.written if parameters.shape[0] else order.peak
        state_bytes = (1 if self._stays_real(states) else 2) * precision.size * held
        if order.multiplications <= MOST_MULTIPLICATIONS and state_bytes <= MOST_BYTES:
            gates, states = self._operands(states, parameters, precision)
            entries = take(gates, np.concatenate([np.zeros(0, int), *self._network.entries]))

            def contract(states: tf.Tensor, shared: Sequence[tf.Tensor], _: Decorator) -> tf.Tensor:
                return self._network.contract(states, shared[0], order)

            piece = max(int(MOST_BYTES / 2 / state_bytes), 1)
            if (states.shape[0] or _OPEN_BATCH) > piece:
                table = in_pieces(contract, states, [entries], piece)
            else:
                table = self._network.contract(states, entries, order)
            # Rounding can leave an empty entry just below zero.
            table, errors = table + tf.stop_gradient(tf.nn.relu(-table)), None
        else:
            # Weights are found as eigenvalues, which single precision would give to 1e-7 only.
            table, errors = self._truncated(*self._operands(states, parameters, tf.float64))
        table = tf.reshape(table, [-1, 2 ** len(self._measured)])
        return tf.cast(table / tf.reduce_sum(table, 1, keepdims=True), parameters.dtype), errors

    def _stays_real(self, states: tf.Tensor) -> bool:
        return self._is_real and not states.dtype.is_complex

    def _operands(
        self, states: tf.Tensor, parameters: tf.Tensor, precision: tf.DType
    ) -> tuple[tf.Tensor, tf.Tensor]:
        gates = self._matrices(tf.cast(parameters, precision))
        if self._stays_real(states):
            gates = tf.math.real(gates)
        return gates, tf.cast(_normalised(states), gates.dtype)

    @functools.cached_property
    def _tape(self) -> tuple[Tape, np.ndarray]:
        """The tape, and where the entries of its gates are among those of the cells."""
        too_wide = len(self._measured) > _MOST_MEASURED
        tape = None if too_wide else Tape(self._cells[:-1], self._n_sites, self._measured)
        if tape is None or len(tape.moves) > _MOST_MOVES:
            raise ValueError(
                "This circuit is too large to contract exactly, and truncation takes at most "
                f"{_MOST_MEASURED} measured qubits and {_MOST_MOVES:,} steps along the chain. "
                "Read fewer qubits, or use a shallower circuit."
            )
        width = self._matrices.width
        entries = np.zeros((len(tape.gates), 2**width, 2**width), int)
        for place, (cell, sites) in enumerate(tape.gates):
            index = spelt(axis_bits(sites), self._cells[cell].qubits) << width - len(sites)
            entries[place, : len(index), : len(index)] = (
                self._matrices.starts[cell] + (index << width) + index[:, None]
            )
        return tape, entries

    def _truncated(self, gates: tf.Tensor, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        tape, entries = self._tape

        def one(states: tf.Tensor, shared: Sequence[tf.Tensor], decorator: Decorator) -> tf.Tensor:
            state = tf.ensure_shape(states[0], [self._n_sites, None, 2, None])
            table, error = evolve(state, shared[0], tape.moves, self._tolerance, decorator)
            # An evolution that gave up has stopped in a window of another size.
            size = 2 ** len(self._measured)
            return tf.concat([[error], tf.pad(table, [[0, size]])[:size]], 0)[None]

        rows = in_pieces(one, states, [take(gates, entries)], 1)
        columns = spelt(axis_bits(self._measured), sorted(self._measured))
        return tf.gather(rows, 1 + columns, axis=1), tf.stop_gradient(rows[:, 0])


def _normalised(states: tf.Tensor) -> tf.Tensor:
    """Each site scaled so that the chain up to it has length 1, and no product leaves the range."""
    largest = tf.stop_gradient(tf.reduce_max(tf.abs(states), [2, 3, 4], keepdims=True))
    states /= tf.cast(largest, states.dtype)

    def extend(before: tuple[tf.Tensor, tf.Tensor], site: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        overlaps = tf.einsum(
            "bmps,bmpr->bsr", tf.math.conj(site), tf.einsum("bml,blpr->bmpr", before[0], site)
        )
        length = tf.linalg.trace(overlaps)
        return overlaps / length[:, None, None], length

    sites = tf.transpose(tf.stop_gradient(states), [1, 0, 2, 3, 4])
    corner = tf.cast(tf.one_hot(0, tf.shape(states)[2]), states.dtype)
    edge = tf.ones_like(sites[0, :, :, 0]) * corner[:, None] * corner
    _, lengths = tf.scan(extend, sites, (edge, edge[:, 0, 0]))
    return states / tf.stop_gradient(tf.sqrt(tf.transpose(lengths)))[:, :, None, None, None]
