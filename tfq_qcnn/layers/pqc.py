"""The quantum layer."""

import logging
import random
from collections.abc import Sequence
from typing import Any

import cirq
import numpy as np
import sympy
import tensorflow as tf

from tfq_qcnn.checks import check_count
from tfq_qcnn.circuits import storage
from tfq_qcnn.circuits.preparation import is_circuit_list
from tfq_qcnn.circuits.readout import KEY
from tfq_qcnn.engines.dispatch import Dispatcher
from tfq_qcnn.engines.experiment import Backend, Experiment
from tfq_qcnn.io import check_format
from tfq_qcnn.layers.base import Layer, plain_python, register, seeded
from tfq_qcnn.mps import from_quimb, is_mps_list

FORMAT = 1

logger = logging.getLogger("tfq_qcnn")


@register
class ChannelPQC(Layer):
    """Runs a circuit on a batch of states, and returns their joint probabilities.

    The input is real or complex state vectors `(batch, 2**len(qubits))`, whose scale and global
    phase do not matter, matrix product states `(batch, len(qubits), bond, 2, bond)`, or a tensor
    of circuits `(batch,)`. The output is a table
    `(batch, 2**len(attention_qubits), 2**len(target_qubits))` whose rows sum to 1. All indices
    are big-endian, in the order in which the qubits are listed.

    Args:
        circuit: Any unitary Cirq circuit. Its symbols are the layer's weights.
        attention_qubits: The qubits whose outcome is the channel.
        target_qubits: The qubits whose outcome the heads turn into a class.
        qubits: The order of the amplitudes, by default `sorted(circuit.all_qubits())`.
        backend: `"tensorflow"`, `"tfq"`, a `cirq.Sampler`, or `"auto"` to choose by the input.
        shots: Returns the frequencies of this many joint measurements in place of probabilities.
        noise: A Cirq channel to follow every moment on every qubit, or a `cirq.NoiseModel`.
        readout_error: The chance that a bit is misread, or those of misreading a 0 and a 1.
        gradient: On a sampler or under noise, `"shift"` for the true gradient, or `"noiseless"`
            for that of the ideal circuit, which costs no further circuits.
        tolerance: The error in a probability that truncating a matrix product state may cause.
        initializer: Any Keras initialiser. The default is uniform from 0 to 1.
        seed: Fixes the initial weights and the shots.

    >>> a, t = cirq.LineQubit.range(2)
    >>> circuit = cirq.Circuit(cirq.H(a), cirq.CNOT(a, t) ** sympy.Symbol("x"))
    >>> layer = ChannelPQC(circuit, attention_qubits=[a], target_qubits=[t], initializer="ones")
    >>> layer(np.array([[1.0, 0, 0, 0]])).numpy().round(3)
    array([[[0.5, 0. ],
            [0. , 0.5]]], dtype=float32)
    """

    def __init__(
        self,
        circuit: cirq.AbstractCircuit,
        attention_qubits: Sequence[cirq.Qid],
        target_qubits: Sequence[cirq.Qid],
        *,
        qubits: Sequence[cirq.Qid] | None = None,
        backend: Backend = "auto",
        shots: int | None = None,
        noise: cirq.NOISE_MODEL_LIKE | cirq.Circuit = None,
        readout_error: float | tuple[float, float] = 0.0,
        gradient: str = "shift",
        tolerance: float = 0.01,
        initializer: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if seed is not None:
            check_count("seed", seed, minimum=0)
        self.experiment = Experiment.checked(
            circuit,
            attention_qubits,
            target_qubits,
            qubits,
            backend,
            shots,
            noise,
            readout_error,
            gradient,
            tolerance,
        )
        if initializer is None:
            initializer = tf.keras.initializers.RandomUniform(0.0, 1.0)
        # Without a seed of its own, the layer follows keras.utils.set_random_seed.
        self.seed = random.randrange(2**31) if seed is None else int(seed)
        self._engines = Dispatcher(self.experiment, self.seed)
        self.parameters = self.add_weight(
            name="parameters",
            shape=(len(self.symbols),),
            initializer=seeded(initializer, self.seed),
        )
        if shots:
            self._draws = self.add_weight(
                name="draws", shape=(), dtype="int64", initializer="zeros", trainable=False
            )
        self.supports_jit = False

    @property
    def circuit(self) -> cirq.Circuit:
        """The circuit, with its symbols."""
        return self.experiment.circuit.unfreeze()

    @property
    def qubits(self) -> list[cirq.Qid]:
        return list(self.experiment.qubits)

    @property
    def attention_qubits(self) -> list[cirq.Qid]:
        return list(self.experiment.attention_qubits)

    @property
    def target_qubits(self) -> list[cirq.Qid]:
        return list(self.experiment.target_qubits)

    @property
    def symbols(self) -> list[sympy.Symbol]:
        """The order of the trainable vector: by name, with `t2` before `t10`."""
        return list(self.experiment.symbols)

    def resolved_circuit(self) -> cirq.Circuit:
        """The circuit with the current weights in place of its symbols."""
        values = self.parameters.numpy().tolist()
        return cirq.resolve_parameters(
            self.circuit, {symbol.name: value for symbol, value in zip(self.symbols, values)}
        )

    def measured_circuit(self) -> cirq.Circuit:
        """The resolved circuit, ending in the one measurement whose outcomes fill the table."""
        measurement = cirq.measure(*self.attention_qubits, *self.target_qubits, key=KEY)
        idle = cirq.I.on_each(set(self.qubits) - self.experiment.circuit.all_qubits())
        return cirq.Circuit(self.resolved_circuit(), idle, cirq.Moment(measurement))

    def announce(self, trained: int = 0, predicted: int = 0) -> None:
        """Logs what training on and predicting so many inputs will spend on a sampler."""
        if isinstance(self.experiment.backend, cirq.Sampler):
            circuits, shots = map(sum, zip(self.cost(trained, training=True), self.cost(predicted)))
            logger.warning(f"This run sends up to {circuits:,} circuits, {shots:,} shots in all.")

    def cost(self, n_inputs: int, *, training: bool = False) -> tuple[int, int]:
        """The circuits and the shots that one pass over `n_inputs` inputs takes on a sampler."""
        circuits = n_inputs * (
            1 + (training and self.trainable) * self._engines.circuits_a_gradient
        )
        return circuits, circuits * (self.experiment.shots or 0)

    def truncation_errors(self, states: Any) -> np.ndarray:
        """For matrix product states, an estimate of each table's largest error: 0 if exact."""
        return self._engines.truncation_errors(
            self.checked_input(states), tf.convert_to_tensor(self.parameters)
        )

    def checked_input(self, inputs: Any, *, as_vectors: bool = False) -> np.ndarray:
        """`inputs` as an array for this layer, unless one of them is invalid.

        A list of Cirq circuits becomes a tensor of circuits or, if `as_vectors`, their states.
        """
        if is_circuit_list(inputs):
            return self._engines.encode(list(inputs), as_vectors)
        array = from_quimb(inputs) if is_mps_list(inputs) else np.asarray(inputs)
        self._engines.check_shape(array.shape, circuits=array.dtype.kind in "OS")
        self._engines.check_values(array)
        return array

    def build(self, input_shape: Any) -> None:
        if len(input_shape) != 1:
            self._engines.check_shape(tuple(input_shape), circuits=False)
            self._engines.prepare(len(input_shape))
        self.supports_jit = self._engines.compiles(len(input_shape))
        self.built = True

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, int, int]:
        return input_shape[0], 2 ** len(self.attention_qubits), 2 ** len(self.target_qubits)

    @plain_python
    def call(self, inputs: Any, training: bool | None = None) -> tf.Tensor:
        inputs = tf.convert_to_tensor(inputs)
        self._engines.check_shape(inputs.shape, inputs.dtype == tf.string)
        seed = self._next_seed() if self.experiment.shots else None
        parameters = tf.convert_to_tensor(self.parameters)
        table = self._engines(inputs, parameters, seed, predicting=training is False)
        return tf.reshape(table, [-1, *self.compute_output_shape(inputs.shape)[1:]])

    def _next_seed(self) -> tf.Tensor:
        self._draws.assign_add(1)
        return tf.stack([tf.constant(self.seed, tf.int64), tf.convert_to_tensor(self._draws)])

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            **self.experiment.stored(),
            "seed": self.seed,
            "format": FORMAT,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "ChannelPQC":
        config = dict(config)
        check_format("a layer", config.pop("format"), FORMAT)
        return cls(**storage.from_text(config.pop("circuit")), **config)
