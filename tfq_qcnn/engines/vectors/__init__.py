"""The TensorFlow engine: state vectors, fused gates, and stock ops only.

Steps are fused into cells, cells are grouped into `blocks`, and `axes` places the qubits for
each block. At run time `matrices` builds the blocks and `evolution` applies them.
"""

import functools

import loky
import tensorflow as tf

from tfq_qcnn.checks import check_memory
from tfq_qcnn.circuits.cells import fuse
from tfq_qcnn.engines.base import Engine
from tfq_qcnn.engines.devices import is_accelerated, is_exporting
from tfq_qcnn.engines.gradients import Differentiable, with_gradient
from tfq_qcnn.engines.pieces import in_pieces
from tfq_qcnn.engines.program import Program
from tfq_qcnn.engines.vectors.evolution import probabilities
from tfq_qcnn.engines.vectors.plans import Style, plan

WHOLE_BYTES = 2**25
"""A training batch of this size runs in pieces. The C library would map every buffer afresh."""
PIECE_BYTES = 2**22
"""The size of a piece, which stays in the processor's cache."""
BUSY_BYTES = 2**27
"""The most that the pieces which run at once may add up to."""
KEPT_BYTES = 2**28
"""The most memory that the backward pass spends to save itself from undoing blocks."""
SMALL_BYTES = 2**20
"""Below this size of batch, five-qubit matrices cost more to build than they save."""
GPU_BYTES = 2**28
"""A piece on a GPU, which needs large ops to be busy."""

_COPIES = 6
_MOST_KEPT = 8
# Stands in for a batch size that the graph leaves open, in training and in prediction.
_OPEN_BATCH, _ENDLESS = 64, 2**62


class VectorEngine(Engine):
    """Simulates a program on a batch of real or complex state vectors."""

    backend, automatic, compiles = "tensorflow", ("vectors",), True

    def __init__(self, program: Program, dtype: tf.DType) -> None:
        super().__init__(program, dtype)
        n_qubits = len(program.qubits)
        self._state_bytes = 2 * dtype.size * 2**n_qubits
        check_memory(
            f"Simulating one state vector of {n_qubits} qubits",
            _COPIES * self._state_bytes,
            "Use fewer qubits, or matrix product states.",
        )
        measured = [program.qubits.index(qubit) for qubit in program.measured]
        cells = fuse(program.steps, program.qubits)
        self._plan = functools.cache(
            functools.partial(plan, cells, program.symbols, n_qubits, measured)
        )
        self._is_small = n_qubits <= 12 and len(measured) <= 7

    def _style(self, batch: int) -> Style:
        n_bytes = batch * self._state_bytes
        if is_accelerated():
            # Narrow blocks fuse into few kernels, and wide ones pass over memory less often.
            return Style(3 + (n_bytes > SMALL_BYTES) + (n_bytes > 2 * PIECE_BYTES), 2, False)
        # A product that a control splits in two wakes every thread as well.
        if self._is_small and n_bytes < SMALL_BYTES // 4:
            return Style(4, 0, True)
        return Style(4 if n_bytes < SMALL_BYTES else 5, 2, False)

    def __call__(self, states: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        batch = states.shape[0] or _OPEN_BATCH
        run = self._run(self._style(batch), batch, WHOLE_BYTES)
        return _normalised(with_gradient(run, states, *self.prepare(parameters, batch)))

    def prepare(self, parameters: tf.Tensor, batch: int | None) -> list[tf.Tensor]:
        return self._plan(self._style(batch or _ENDLESS))[1](parameters)

    def predict(self, states: tf.Tensor, *prepared: tf.Tensor) -> tf.Tensor:
        batch = states.shape[0] or _ENDLESS

        def run(most: int) -> tf.Tensor:
            return _normalised(
                self._run(self._style(batch), most, 2 * PIECE_BYTES)(states, *prepared)[0]
            )

        if batch != _ENDLESS or not is_exporting():
            return run(batch)
        # A loop over pieces costs more than a few states do.
        few = max(PIECE_BYTES // self._state_bytes, 1)
        is_many = tf.cast(tf.shape(states)[0] > few, tf.int32)
        return tf.switch_case(is_many, [lambda: run(few), lambda: run(batch)])

    def _run(self, style: Style, batch: int, whole_bytes: int) -> Differentiable:
        piece = max(1, (GPU_BYTES if is_accelerated() else PIECE_BYTES) // self._state_bytes)
        is_whole = batch <= piece or batch * self._state_bytes < whole_bytes
        n_bytes = max(batch if is_whole else piece, 1) * self._state_bytes
        at_once = 1 if is_whole else max(1, min(BUSY_BYTES // n_bytes, loky.cpu_count()))
        n_kept = min(
            (8 * GPU_BYTES if is_accelerated() else KEPT_BYTES) // (n_bytes * at_once), _MOST_KEPT
        )
        run = functools.partial(probabilities, self._plan(style)[0], n_kept)
        return run if is_whole else in_pieces(run, piece, at_once)


def _normalised(table: tf.Tensor) -> tf.Tensor:
    return table / tf.reduce_sum(table, 1, keepdims=True)
