"""The TensorFlow engine: state vectors, fused gates, and stock ops only.

Steps are fused into cells, cells are grouped into `blocks`, and `axes` places the qubits for
each block. At run time `matrices` builds the blocks and `evolution` applies them.
"""

import functools
from collections.abc import Sequence

import tensorflow as tf

from tfq_qcnn.checks import check_memory
from tfq_qcnn.circuits.cells import fuse
from tfq_qcnn.engines.base import Program, working_precision
from tfq_qcnn.engines.gradients import Decorator, custom_gradient
from tfq_qcnn.engines.pieces import in_pieces
from tfq_qcnn.engines.vectors.axes import Pass, arrange
from tfq_qcnn.engines.vectors.blocks import group
from tfq_qcnn.engines.vectors.evolution import probabilities
from tfq_qcnn.engines.vectors.matrices import BlockMatrices

PIECE_BYTES = 2**28
"""A batch larger than this is simulated in pieces."""
KEPT_BYTES = 2**28
"""The most memory that the backward pass spends to save itself from undoing blocks."""

_COPIES = 6
_MOST_KEPT = 6
_MAX_CONTROLS = 2
# Below this size of batch, five-qubit matrices cost more to build than they save.
_SMALL_BYTES = 2**19
# Stands in for a batch size that the graph leaves open.
_OPEN_BATCH = 64


class VectorEngine:
    """Simulates a program on a batch of real or complex state vectors."""

    def __init__(self, program: Program) -> None:
        self._n_qubits = len(program.qubits)
        check_memory(
            f"Simulating one state vector of {self._n_qubits} qubits",
            _COPIES * 8 * 2**self._n_qubits,
            "Use fewer qubits, or matrix product states.",
        )
        self._symbols = program.symbols
        self._measured = [program.qubits.index(qubit) for qubit in program.measured]
        self._cells = fuse(program.steps, program.qubits)
        self._plan = functools.cache(self._make_plan)

    def _make_plan(self, width: int) -> tuple[list[Pass], BlockMatrices]:
        trailing = (2**width - 1) << (self._n_qubits - width)
        blocks = group(self._cells, width, _MAX_CONTROLS, trailing)
        passes = arrange(blocks, self._n_qubits, width, self._measured)
        return passes, BlockMatrices(self._cells, passes, self._symbols)

    def __call__(self, states: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        precision = working_precision(parameters)
        state_bytes = 2 * precision.size * 2**self._n_qubits
        piece = max(1, PIECE_BYTES // state_bytes)
        batch = states.shape[0] or _OPEN_BATCH
        n_bytes = min(batch, piece) * state_bytes
        passes, build = self._plan(min(4 if n_bytes < _SMALL_BYTES else 5, self._n_qubits))
        n_kept = min(KEPT_BYTES // n_bytes, _MOST_KEPT)

        def simulate(
            states: tf.Tensor, matrices: Sequence[tf.Tensor], decorator: Decorator
        ) -> tf.Tensor:
            return probabilities(states, matrices, passes, self._measured, n_kept, decorator)

        matrices = build(tf.cast(parameters, precision))
        if batch > piece:
            return tf.cast(in_pieces(simulate, states, matrices, piece), parameters.dtype)
        return tf.cast(simulate(states, matrices, custom_gradient), parameters.dtype)
