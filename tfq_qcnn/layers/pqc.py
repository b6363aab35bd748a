"""The quantum layer that gives joint probabilities."""

import json
import logging
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Self, Unpack

import cirq
import numpy as np
import sympy
import tensorflow as tf

from tfq_qcnn.checks import Array, check_memory
from tfq_qcnn.circuits.readout import KEY, SNAPSHOT_KEY, into_basis
from tfq_qcnn.engines import Batch, Program, Run, Runner
from tfq_qcnn.engines.dephasing import dephased
from tfq_qcnn.keywords import LayerKeywords
from tfq_qcnn.layers.base import Config, Precision, plain_python
from tfq_qcnn.layers.inputs import Inputs
from tfq_qcnn.layers.metadata import Metadata
from tfq_qcnn.layers.quantum import IN_PLACE_OF_TFQS, QuantumLayer, run_options
from tfq_qcnn.layers.spans import Span
from tfq_qcnn.layers.weights import Weights
from tfq_qcnn.options import takes
from tfq_qcnn.states import kind_of

# A few copies of the tables of a small batch.
_TABLE_BYTES = 512

logger = logging.getLogger("tfq_qcnn")


@takes(Weights, Run, advice=IN_PLACE_OF_TFQS)
class ChannelPQC(QuantumLayer):
    """Runs a circuit on a batch of states, and returns their joint probabilities.

    The input is real or complex state vectors `(batch, 2**n)`, whose scale and global phase do not
    matter, density matrices `(batch, 2**n, 2**n)`, matrix product states
    `(batch, n, bond, 2, bond)`, or a tensor of circuits `(batch,)`. With `features=`, it is their
    values `(batch, len(features))`, which start from `|0…0>`, or `[states, features]`.

    The output is a table `(batch, 2**len(attention_qubits), 2**len(target_qubits))` whose entries
    add up to 1. All indices are big-endian, in the order in which the qubits are listed.

    Args:
        circuit: Any unitary Cirq circuit. Its symbols are the layer's weights, but for `features`.
        attention_qubits: The qubits whose outcome is the channel.
        target_qubits: The qubits whose outcome the heads turn into a class.
        features: The symbols that each example sets, wherever and however often they occur.
        qubits: The order of the amplitudes, by default `sorted(circuit.all_qubits())`.
        name: Keras's name for the layer.
        dtype: `"float32"`, or `"float64"` for double precision.
        trainable: Whether its weights learn.

    Raises:
        ValueError: If the circuit is not unitary or could not be saved, a qubit or a feature is not
            in it, or an option cannot be honoured.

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
        features: Sequence[sympy.Symbol | str] | None = None,
        qubits: Sequence[cirq.Qid] | None = None,
        name: str | None = None,
        dtype: Precision = None,
        trainable: bool = True,
        **options: Unpack[LayerKeywords],
    ) -> None:
        program = Program.checked(
            circuit, attention_qubits, target_qubits, qubits, run_options(options), features
        )
        check_memory(
            f"A table of {len(program.measured)} measured qubits",
            _TABLE_BYTES << len(program.measured),
            "Read fewer attention qubits.",
        )
        super().__init__(program, options, name=name, dtype=dtype, trainable=trainable)
        self.metadata = Metadata()
        # The tables in a model of format 2 do not say which weights they are of, and it is these.
        self.first_loaded: Array | None = None
        self._log_cost()

    @property
    def attention_qubits(self) -> list[cirq.Qid]:
        """The qubits whose outcome is the channel."""
        return list(self.program.attention_qubits)

    @property
    def target_qubits(self) -> list[cirq.Qid]:
        """The qubits whose outcome the heads turn into a class."""
        return list(self.program.target_qubits)

    @property
    def output_sizes(self) -> tuple[int, int]:
        """The table's channels and outcomes."""
        return 2 ** len(self.attention_qubits), 2 ** len(self.target_qubits)

    def measured_circuit(self) -> cirq.Circuit:
        """What a device runs: the resolved circuit, and the one measurement that fills the table.

        A model that was trained in one basis needs no circuit. For it, this measures every qubit in
        that basis, and `hardware` turns those snapshots into the table.
        `hardware.measured_circuit` also puts a model's encoding in front.

        Returns:
            A circuit on all of `qubits`, whose only symbols are any features.

        Raises:
            ValueError: If the training records never measured a Pauli string that it would meet.
        """
        if self.metadata.unmeasured:
            raise ValueError(
                f"This model never saw {self.metadata.unmeasured[0]} and other Pauli strings, "
                "which its circuit would meet on a device. Train it on random bases, or on one."
            )
        if self.metadata.basis:
            gates = cirq.Circuit(into_basis(self.metadata.basis, self.qubits))
            measurement = cirq.measure(*self.qubits, key=SNAPSHOT_KEY)
        else:
            gates = self.resolved_circuit()
            measurement = cirq.measure(*self.program.measured, key=KEY)
        idle = cirq.I.on_each(set(self.qubits) - gates.all_qubits())
        return cirq.Circuit(gates, idle, cirq.Moment(measurement))

    def announce(self, trained: int = 0, predicted: int = 0) -> None:
        """Logs what `trained` training and `predicted` other inputs will spend on a sampler."""
        if self.options.sampler and self.options.shots and trained + predicted:
            circuits, shots = map(sum, zip(self.cost(trained, training=True), self.cost(predicted)))
            logger.warning(f"This run sends up to {circuits:,} circuits, {shots:,} shots in all.")

    def span_of(self, inputs: Array, batch_size: int, epochs: int) -> Span | None:
        """A reduced basis that stands in for a model's training `inputs`, if that is faster.

        Args:
            inputs: All that the model is trained on.
            batch_size: How many of them one step takes.
            epochs: How many passes there will be over them.

        Returns:
            What `table` and a call take in place of those inputs, or else `None`.
        """
        if self.metadata.kind != "vectors":
            return None
        return Span.of(self, inputs, batch_size, epochs)

    @plain_python
    def call(self, inputs: Inputs, training: bool | None = None) -> tf.Tensor:
        if isinstance(inputs, Span):
            return self.table(inputs, tf.convert_to_tensor(self.parameters), None, training)
        return super().call(inputs, training)

    def table(
        self, inputs: Inputs, weights: tf.Tensor, draw: tf.Tensor | None, training: bool | None
    ) -> tf.Tensor:
        """The layer's output as a function of any weights, for those who train it by themselves.

        Args:
            inputs: What the layer takes, or what `span_of` gave.
            weights: `[len(symbols)]`.
            draw: Two integers that fix the shots, or `None` for the table without shots.
            training: Keras's flag. In training, the gradient also sees the shot noise.

        Returns:
            `[batch, channel, outcome]`.
        """
        if isinstance(inputs, Span):
            return inputs.table(self, weights)
        return self._outputs(*self.routed(inputs), weights, draw, training)

    def _outputs(
        self,
        runner: Runner,
        batch: Batch,
        weights: tf.Tensor,
        draw: tf.Tensor | None,
        training: bool | None,
    ) -> tf.Tensor:
        return tf.reshape(runner.table(batch, weights, draw, training), [-1, *self.output_sizes])

    def prepare(self, kind: str, weights: tf.Tensor, size: int | None) -> Sequence[tf.Tensor]:
        """What `predicted` needs of the `weights`, for a batch of this `kind` and `size`."""
        return self._runner.prepare(kind, weights, size)

    def predicted(self, inputs: Inputs, prepared: Sequence[tf.Tensor]) -> tf.Tensor:
        """The table of `inputs` from what was `prepared`, where no gradient will follow."""
        runner, batch = self.routed(inputs)
        if not runner.engine_class(batch.kind).prepares:
            # Nothing is shifted here, and what was prepared is for the circuit alone.
            runner, batch = self._runner, self._batch(inputs)
        table = runner.predicted(batch, prepared, self._next_draw())
        return tf.reshape(table, [-1, *self.output_sizes])

    def _as_read(self, states: tf.Tensor) -> tf.Tensor:
        """A model that was trained in one basis sees only what that basis shows."""
        if self.metadata.basis is None:
            return states
        if kind_of(states.shape).name != "densities":
            raise ValueError(
                f"Expected windows, since this model reads only the basis {self.metadata.basis}. "
                "Take them with qc.windows, or run circuits with hardware.measure."
            )
        return dephased(states, self.metadata.basis)

    def _arguments(self) -> dict[str, object]:
        read = {"attention_qubits": self.attention_qubits, "target_qubits": self.target_qubits}
        return super()._arguments() | read

    def changed(self, **arguments: object) -> Self:
        layer = super().changed(**arguments)
        layer.metadata = self.metadata
        return layer

    def get_config(self) -> Config:
        # As text, since Keras takes a dictionary with certain keys for an object to build.
        return {**super().get_config(), "metadata": self.metadata.model_dump_json()}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        config, is_typed = dict(config), config["format"] >= 3
        known = json.loads(config.pop("metadata" if is_typed else "about", "{}"))
        layer = super().from_config(config)
        if is_typed:
            layer.metadata = Metadata.checked(known)
        else:
            layer.metadata = Metadata.of_earlier_format(known, len(layer.qubits))
        return layer

    def save_own_variables(self, store: MutableMapping[str, Array]) -> None:
        """A checkpoint also says how the training windows were taken."""
        super().save_own_variables(store)
        if self.metadata.windowing:
            text = self.metadata.model_dump_json(include={"windowing", "unmeasured"})
            store["windowing"] = np.frombuffer(text.encode(), np.uint8)

    def load_own_variables(self, store: Mapping[str, Array]) -> None:
        super().load_own_variables(store)
        if self.first_loaded is None:
            self.first_loaded = self.parameters.numpy()
        if "windowing" in set(store.keys()):
            self.metadata = self.metadata.updated(**json.loads(store["windowing"][()].tobytes()))
