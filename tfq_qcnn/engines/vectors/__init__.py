"""The TensorFlow engine: state vectors, fused gates, and stock ops only.

Steps are fused into cells, cells are grouped into `blocks`, and `axes` places the qubits for
each block. At run time `matrices` builds the blocks and `evolution` applies them.
"""

import functools
import math

import loky
import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import check_memory
from tfq_qcnn.circuits.cells import fuse
from tfq_qcnn.engines.base import Engine, working_precision
from tfq_qcnn.engines.gradients import Differentiable, with_gradient
from tfq_qcnn.engines.pieces import in_pieces
from tfq_qcnn.engines.program import Program
from tfq_qcnn.engines.vectors.axes import Pass, arrange
from tfq_qcnn.engines.vectors.blocks import group
from tfq_qcnn.engines.vectors.evolution import probabilities
from tfq_qcnn.engines.vectors.matrices import BlockMatrices

WHOLE_BYTES = 2**25
"""A training batch of this size runs in pieces. The C library would map every buffer afresh."""
PIECE_BYTES = 2**22
"""The size of a piece, which stays in the processor's cache."""
BUSY_BYTES = 2**27
"""The most that the pieces which run at once may add up to."""
KEPT_BYTES = 2**28
"""The most memory that the backward pass spends to save itself from undoing blocks."""

_COPIES = 6
_MOST_KEPT = 6
_MAX_CONTROLS = 2
# Below this size of batch, five-qubit matrices cost more to build than they save.
SMALL_BYTES = 2**19
# Stands in for a batch size that the graph leaves open.
_OPEN_BATCH = 64


class VectorEngine(Engine):
    """Simulates a program on a batch of real or complex state vectors."""

    backend, automatic, compiles = "tensorflow", ("vectors",), True

    def __init__(self, program: Program, dtype: tf.DType) -> None:
        super().__init__(program, dtype)
        self._n_qubits = len(program.qubits)
        check_memory(
            f"Simulating one state vector of {self._n_qubits} qubits",
            _COPIES * 2 * dtype.size * 2**self._n_qubits,
            "Use fewer qubits, or matrix product states.",
        )
        # glibc reuses freed buffers up to the largest size that it has seen freed. Without this
        # one, a fifth of a step goes to faulting the same pages in again.
        np.empty(WHOLE_BYTES - 2**20, np.uint8)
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
        return self._run(states, parameters, states.shape[0] or _OPEN_BATCH, True)

    def predict(self, states: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        return self._run(states, parameters, states.shape[0] or math.inf, False)

    def _run(
        self, states: tf.Tensor, parameters: tf.Tensor, batch: float, learning: bool
    ) -> tf.Tensor:
        precision = working_precision(parameters)
        state_bytes = 2 * precision.size * 2**self._n_qubits
        # A GPU needs large ops to be busy.
        piece_bytes = BUSY_BYTES if tf.config.get_visible_devices("GPU") else PIECE_BYTES
        piece = max(1, piece_bytes // state_bytes)
        is_whole = batch <= piece or batch * state_bytes < (
            WHOLE_BYTES if learning else 2 * PIECE_BYTES
        )
        n_bytes = int(batch if is_whole else piece) * state_bytes
        passes, build = self._plan(min(4 if n_bytes < SMALL_BYTES else 5, self._n_qubits))
        at_once = 1 if is_whole else max(1, min(BUSY_BYTES // n_bytes, loky.cpu_count()))
        n_kept = min(KEPT_BYTES // (n_bytes * at_once), _MOST_KEPT)

        run: Differentiable = functools.partial(probabilities, passes, self._measured, n_kept)
        run = run if is_whole else in_pieces(run, piece, at_once)
        inputs = states, *build(tf.cast(parameters, precision))
        table = with_gradient(run, *inputs) if learning else run(*inputs)[0]
        return tf.cast(table / tf.reduce_sum(table, 1, keepdims=True), self.dtype)
