"""A head, an engine and an encoding as a user would write them, outside the package."""

import cirq
import numpy as np
import tensorflow as tf

import tfq_qcnn as qc


class Squared(qc.Head):
    key = "squared"

    def initial_weights(self, n_channels, n_outcomes, n_classes):
        return {"gain": [self.initial_scale] * n_classes}

    def logits(self, table, shots, gain):
        return gain * tf.reduce_sum(table**2, 1)[:, : self.n_classes]


class Unitary(qc.Engine):
    """Multiplies by Cirq's matrix of the circuit, linearised about the current parameters."""

    backend, in_python = "unitary", True

    def __call__(self, states, parameters):
        program = self.program
        kept = [program.qubits.index(qubit) for qubit in program.measured]

        def table(states, values):
            circuit = cirq.resolve_parameters(program.circuit, dict(zip(program.symbols, values)))
            chances = abs(states @ circuit.unitary(program.qubits).T) ** 2
            axes = range(len(program.qubits))
            chances = chances.reshape(-1, *[2] * len(axes))
            return np.einsum(chances, [..., *axes], [..., *kept]).reshape(len(states), -1)

        def with_slopes(states, values):
            here, steps = table(states, values.tolist()), 1e-6 * np.eye(len(values))
            slopes = [(table(states, (values + step).tolist()) - here) / 1e-6 for step in steps]
            return np.float32(here), np.float32(slopes)

        still = tf.stop_gradient(parameters)
        here, slopes = tf.numpy_function(
            with_slopes, [tf.stop_gradient(states), still], [tf.float32] * 2
        )
        linear = here + tf.reduce_sum((parameters - still)[:, None, None] * slopes, 0)
        return tf.reshape(linear, [-1, 2 ** len(kept)])


class Doubled(qc.AngleEncoding):
    def encode(self, features):
        return super().encode(2 * features)
