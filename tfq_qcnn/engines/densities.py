"""The engine for density matrices, and for noise.

The table is linear in the state: `J[k] = tr(O[k] ρ)`, where `O[k]` is outcome `k`'s projector taken
back through the circuit. So those few operators are built once, and meet the whole batch in one
product. A Hermitian matrix is held as the real one `Re + Im`, since the sum of the products of two
such matrices' entries is still the trace of their product.
"""

import functools
from typing import ClassVar

import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import check_memory
from tfq_qcnn.circuits.cells import backwards, fuse
from tfq_qcnn.engines.base import Engine
from tfq_qcnn.engines.devices import matmul
from tfq_qcnn.engines.gradients import automatic, with_gradient
from tfq_qcnn.engines.pieces import in_pieces
from tfq_qcnn.engines.program import Program
from tfq_qcnn.engines.samplers import as_vectors
from tfq_qcnn.engines.unitaries import axis_bits, spelt
from tfq_qcnn.engines.vectors.axes import BATCH, PART
from tfq_qcnn.engines.vectors.evolution import amplitudes
from tfq_qcnn.engines.vectors.plans import Style, plan
from tfq_qcnn.states.densities import MOST_QUBITS

MOST_ENTRIES = 2**25
"""Operators with more entries than this are not built. The circuit then acts on each state."""
PIECE_ENTRIES = 2**20
"""How many entries of operators go through a noisy circuit at once."""


class DensityEngine(Engine):
    """Runs density matrices or state vectors, through any noise, exactly."""

    backend, runs_noise, compiles = "tensorflow", True, True
    takes: ClassVar[tuple[str, ...]] = ("densities", "vectors")
    automatic: ClassVar[tuple[str, ...]] = takes

    @classmethod
    def suits(cls, program: Program) -> bool:
        return len(program.qubits) <= MOST_QUBITS or not program.options.shots

    def __init__(self, program: Program, dtype: tf.DType) -> None:
        super().__init__(program, dtype)
        self._n_qubits = n_qubits = len(program.qubits)
        self._measured = [program.qubits.index(qubit) for qubit in program.measured]
        self._size, self._n_outcomes = 2**n_qubits, 2 ** len(self._measured)
        self._is_noisy = program.options.noise is not None
        self._has_operators = self._is_noisy or self._n_outcomes * self._size**2 <= MOST_ENTRIES
        self.stacks = n_qubits <= 6 and not self._is_noisy
        if self._is_noisy:
            cells = backwards(fuse(program.noisy_steps, program.qubits), n_qubits)
            self._noisy = plan(cells, program.symbols, 2 * n_qubits, [], Style(4, 0, n_qubits <= 6))
            check_memory(
                f"Noise on {n_qubits} qubits, of which {len(self._measured)} are read,",
                (3 * self._n_outcomes + 4 * len(cells)) * dtype.size * self._size**2,
                f"Read fewer qubits. Above {MOST_QUBITS} qubits, shots= samples the noise instead.",
            )

    @functools.cached_property
    def _ideal(self) -> tuple:
        cells = fuse(self.program.steps, self.program.qubits)
        return plan(cells, self.program.symbols, self._n_qubits, [], Style(4, 0, True))

    def __call__(self, inputs: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        if not (self._is_noisy and self.program.options.gradient == "noiseless"):
            return self.predict(inputs, *self.prepare(parameters))
        ideal = self._operators(*self._rows(parameters))
        noisy = self.prepare(tf.stop_gradient(parameters))[0]
        return self.predict(inputs, tf.stop_gradient(noisy - ideal) + ideal)

    def prepare(self, parameters: tf.Tensor, batch: int | None = None) -> list[tf.Tensor]:
        if self._is_noisy:
            return [self._through_noise(parameters)]
        return (
            [self._operators(*self._rows(parameters))]
            if self._has_operators
            else self._rows(parameters)
        )

    def _rows(self, parameters: tf.Tensor) -> list[tf.Tensor]:
        """`v` and `w`, both `[outcome, column, rest]`, such that each operator is `v @ w.T`.

        With the unitary `a + ib`, `v` is `(a, b)` and `w` is `(a + b, b - a)`.
        """
        layout, matrices = self._ideal
        others = [qubit for qubit in range(self._n_qubits) if qubit not in self._measured]
        order, basis = [PART, *self._measured, *others, BATCH], tf.eye(self._size, dtype=self.dtype)
        unitary = amplitudes(layout, order, basis, *matrices(parameters))
        a, b = tf.unstack(tf.reshape(unitary, [2, self._n_outcomes, -1, self._size]))
        return [tf.concat([a, b], 1), tf.concat([a + b, b - a], 1)]

    def _operators(self, v: tf.Tensor, w: tf.Tensor) -> tf.Tensor:
        return tf.reshape(matmul(v, w, adjoint_a=True), [self._n_outcomes, -1])

    def _through_noise(self, parameters: tf.Tensor) -> tf.Tensor:
        """Each projector as a state of twice the qubits, taken back through the circuit."""
        (layout, matrices), size = self._noisy, self._size
        outcomes = spelt(axis_bits(range(self._n_qubits)), self._measured)
        diagonals = tf.constant(np.arange(self._n_outcomes)[:, None] == outcomes, self.dtype)

        def evolve(diagonals: tf.Tensor, *blocks: tf.Tensor) -> tf.Tensor:
            projectors = tf.reshape(tf.linalg.diag(diagonals), [-1, size**2])
            order = [PART, BATCH, *range(2 * self._n_qubits)]
            real, imaginary = tf.unstack(
                tf.reshape(amplitudes(layout, order, projectors, *blocks), [2, -1, size**2])
            )
            return real - imaginary

        piece = max(PIECE_ENTRIES // size**2, 1)
        if piece >= self._n_outcomes:
            return evolve(diagonals, *matrices(parameters))
        return with_gradient(in_pieces(automatic(evolve), piece), diagonals, *matrices(parameters))

    def predict(self, inputs: tf.Tensor, *prepared: tf.Tensor) -> tf.Tensor:
        size = self._size
        if inputs.shape.rank == 2:
            inputs /= tf.cast(
                tf.stop_gradient(tf.reduce_max(tf.abs(inputs), 1, True)), inputs.dtype
            )
            x, y = (tf.cast(part(inputs), self.dtype) for part in (tf.math.real, tf.math.imag))
            # The state's own matrix is (x + y) x.T + (y - x) y.T, which is never formed.
            pairs = [(x + y, x), (y - x, y)] if inputs.dtype.is_complex else [(x, x)]
            operators = tf.reshape(prepared[0], [-1, size])
            table = tf.add_n(
                [
                    tf.reduce_sum(
                        tf.reshape(
                            matmul(right, operators, adjoint_b=True), [-1, self._n_outcomes, size]
                        )
                        * left[:, None],
                        2,
                    )
                    for left, right in pairs
                ]
            )
        else:
            if inputs.dtype.is_complex:
                inputs = tf.math.real(inputs) + tf.math.imag(inputs)
            states = tf.cast(inputs, self.dtype)
            if self._has_operators:
                table = matmul(tf.reshape(states, [-1, size**2]), prepared[0], adjoint_b=True)
            else:
                v, w = (tf.reshape(part, [-1, size]) for part in prepared)
                half = tf.reshape(
                    matmul(tf.reshape(states, [-1, size]), w, adjoint_b=True), [-1, size, 2 * size]
                )
                table = tf.reduce_sum(
                    tf.reshape(
                        tf.reduce_sum(half * tf.transpose(v), 1),
                        [-1, self._n_outcomes, 2 * size // self._n_outcomes],
                    ),
                    2,
                )
        # An estimate from measurements need not be positive. Nor need an empty entry, once rounded.
        table += tf.stop_gradient(tf.nn.relu(-table))
        return table / tf.reduce_sum(table, 1, keepdims=True)


class PreparingEngine(DensityEngine):
    """The same for tensors of circuits, which Cirq turns into states."""

    takes = automatic = ("circuits",)
    compiles, in_python = False, True

    @classmethod
    def suits(cls, program: Program) -> bool:
        return program.options.noise is not None and not program.options.shots

    def predict(self, inputs: tf.Tensor, *prepared: tf.Tensor) -> tf.Tensor:
        return super().predict(as_vectors(inputs, self.program.qubits), *prepared)
