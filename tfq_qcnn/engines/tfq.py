"""The TensorFlow Quantum engine: qsim's ops on tensors of circuits."""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import tensorflow as tf
import tensorflow.experimental.numpy as tnp

from tfq_qcnn.checks import Array, check_memory
from tfq_qcnn.circuits import preparation, storage
from tfq_qcnn.circuits.elementary import POWERS, Rotation, Step, lower, narrower
from tfq_qcnn.engines.base import Engine
from tfq_qcnn.engines.program import Program
from tfq_qcnn.hadamard import walsh_hadamard
from tfq_qcnn.optional import require
from tfq_qcnn.states import as_batch
from tfq_qcnn.states.circuits import check_qubits, qubits_of


class TFQEngine(Engine):
    """Appends the program to each input circuit, or to one that prepares each input vector."""

    backend, takes, automatic = "tfq", ("vectors", "circuits"), ("circuits",)

    def __init__(self, program: Program, dtype: tf.DType) -> None:
        super().__init__(program, dtype)
        if dtype != tf.float32:
            raise ValueError("Expected dtype 'float32' for TensorFlow Quantum, which has no other.")
        self._tfq = tfq = require("tensorflow_quantum")
        check_memory(
            f"Simulating {len(program.qubits)} qubits in TensorFlow Quantum",
            4 * 8 * 2 ** len(program.qubits),
            "Use fewer qubits.",
        )
        labels = relabelling(program.qubits)
        self._qubits = list(labels.values())
        steps, symbols, self._angles = program.separated()
        self._names = [symbol.name for symbol in symbols]
        # TFQ forgets a qubit that no gate touches, and then refuses to measure it.
        self._circuit = _serialisable([*cirq.I.on_each(program.measured), *steps], labels)
        # 2**m strings and a Walsh-Hadamard transform stand in for the projectors' 4**m terms.
        choices = itertools.product(
            *((cirq.I(labels[q]), cirq.Z(labels[q])) for q in program.measured)
        )
        strings: list[Any] = [cirq.PauliString(choice) for choice in choices][1:]
        with tf.init_scope():
            self._program = tfq.convert_to_tensor([self._circuit]).numpy()
            self._strings = tfq.convert_to_tensor([strings]).numpy()
        self._expectation = tfq.differentiators.Adjoint().generate_differentiable_op(
            analytic_op=tfq.get_expectation_op()
        )

    def encode(self, circuits: Sequence[cirq.AbstractCircuit]) -> Array:
        return circuit_tensor(circuits, self.program.qubits).numpy()

    def check(self, inputs: Array) -> None:
        if inputs.ndim == 1:
            _assert_on_qubits(tf.constant(inputs), self._qubits)

    def predict(self, inputs: tf.Tensor, *prepared: tf.Tensor) -> tf.Tensor:
        # A SavedModel that held the gradient's op would not load, since TFQ registers that lazily.
        return self._run(self._tfq.get_expectation_op(), inputs, *prepared)

    def __call__(self, inputs: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        return self._run(self._expectation, inputs, parameters)

    def _run(self, expectation: Any, inputs: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        batch = tf.shape(inputs)[0]
        names = self._names
        values = tf.tile(tf.cast(self._angles(parameters), tf.float32)[None], [batch, 1])
        if inputs.dtype == tf.string:
            # A batch comes from one source, so its first circuit shows a mistake of labels.
            with tf.control_dependencies([_assert_on_qubits(inputs[:1], self._qubits)]):
                circuits = tf.identity(inputs)
        else:
            largest = tf.stop_gradient(tf.reduce_max(tf.abs(inputs), 1, keepdims=True))
            states = inputs / tf.cast(largest, inputs.dtype)
            # Double precision is the one that no device rounds.
            states = tf.cast(states, tf.complex128 if states.dtype.is_complex else tf.float64)
            exponents = tf.cast(preparation.exponents(states, tnp), tf.float32)
            template, extra = _template(tuple(self._qubits), exponents.shape[1])
            circuits = tf.tile(template, [batch])
            names, values = extra + names, tf.concat([exponents, values], 1)
        parities = expectation(
            self._tfq.append_circuit(circuits, tf.tile(self._program, [batch])),
            tf.constant(names, tf.string),
            values,
            tf.tile(self._strings, [batch, 1]),
        )
        size = self._strings.shape[1] + 1
        parities = tf.concat([tf.ones([batch, 1]), tf.reshape(parities, [-1, size - 1])], 1)
        table = walsh_hadamard(tf.cast(parities, tf.float64), tnp)
        # Rounding can leave an empty entry just below zero.
        table += tf.stop_gradient(tf.nn.relu(-table))
        return tf.cast(table / tf.reduce_sum(table, 1, keepdims=True), parameters.dtype)


def circuit_tensor(inputs: Any, qubits: Sequence[cirq.Qid] | None = None) -> tf.Tensor:
    """A TensorFlow Quantum tensor of circuits, of shape `(batch,)`.

    Args:
        inputs: State vectors of shape `(batch, 2**n)`, to be prepared exactly, or Cirq circuits.
            Gates and qubits that TFQ cannot serialise are decomposed and relabelled.
        qubits: The layer's `qubits`. For state vectors the default is that of `qcnn_classifier`.
    """
    tfq = require("tensorflow_quantum")
    if as_batch(inputs)[0].name == "circuits":
        check_qubits(inputs, qubits or qubits_of(inputs))
        labels = relabelling(qubits_of(inputs))
        return tfq.convert_to_tensor(
            [_serialisable(lower(c.all_operations()), labels) for c in inputs]
        )
    states, qubits = preparation.states_on(inputs, qubits)
    exponents = preparation.exponents(states).astype(np.float32)
    template, names = _template(tuple(relabelling(qubits).values()), exponents.shape[1])
    return tfq.resolve_parameters(tf.tile(template, [len(states)]), tf.constant(names), exponents)


def load_ops() -> None:
    """Registers the ops that an exported engine uses, which TFQ does only when they are run."""
    tfq = require("tensorflow_quantum")
    empty = tfq.convert_to_tensor([cirq.Circuit()])
    observable = tfq.convert_to_tensor([[cirq.PauliSum()]])
    nothing = tf.constant([], tf.string)
    tfq.get_expectation_op()(tfq.append_circuit(empty, empty), nothing, [[]], observable)


def relabelling(qubits: Sequence[cirq.Qid]) -> dict[cirq.Qid, cirq.Qid]:
    """TFQ's label for each qubit. Any that it does not know gets one that its name alone fixes."""

    def label(qubit: cirq.Qid) -> cirq.Qid:
        place = int.from_bytes(hashlib.sha256(storage.to_text(qubit).encode()).digest()[:7])
        return cirq.GridQubit(*divmod(place, 2**28))

    return {q: q if type(q) in (cirq.GridQubit, cirq.LineQubit) else label(q) for q in qubits}


def _assert_on_qubits(circuits: tf.Tensor, qubits: Sequence[cirq.Qid]) -> Any:
    """Fails if a circuit uses another qubit, which TFQ would silently put in a second register."""
    fields = circuits
    path = (("Program", "circuit"), ("Circuit", "moments"), ("Moment", "operations"))
    for message, field in (*path, ("Operation", "qubits"), ("Qubit", "id")):
        # The op refuses an empty list, so one empty message is added.
        messages = tf.concat([fields, [b""]], 0)
        sizes, (values,) = tf.io.decode_proto(
            messages, f"tfq.proto.{message}", [field], [tf.string], descriptor_source=_schema()
        )
        fields = tf.boolean_mask(values, tf.sequence_mask(sizes[:, 0], tf.shape(values)[1]))
    known = [f"{q.row}_{q.col}" if isinstance(q, cirq.GridQubit) else str(q.x) for q in qubits]  # type: ignore[attr-defined]
    foreign = tf.boolean_mask(fields, tf.reduce_all(fields[:, None] != tf.constant(known), 1))
    expected = f"Expected input circuits on the qubits {qubits[0]!r} to {qubits[-1]!r}"
    return tf.Assert(tf.size(foreign) == 0, [f"{expected}, but one acts on", foreign[:1]])


@functools.cache
def _schema() -> bytes:
    from google.protobuf.descriptor_pb2 import FileDescriptorSet
    from tensorflow_quantum.core.proto import program_pb2

    files = FileDescriptorSet()
    program_pb2.DESCRIPTOR.CopyToProto(files.file.add())
    return b"bytes://" + files.SerializeToString()


@functools.lru_cache(maxsize=4)
def _template(qubits: tuple[cirq.Qid, ...], count: int) -> tuple[np.ndarray, list[str]]:
    symbols = preparation.placeholders(count)
    with tf.init_scope():
        tensor = require("tensorflow_quantum").convert_to_tensor(
            [preparation.template(qubits, symbols)]
        )
        return tensor.numpy(), [symbol.name for symbol in symbols]


def _serialisable(steps: Iterable[Step], labels: dict[cirq.Qid, cirq.Qid]) -> cirq.Circuit:
    return cirq.Circuit(op.transform_qubits(labels) for step in steps for op in _known_gates(step))


def _known_gates(step: Step) -> Iterator[cirq.Operation]:
    if isinstance(step, Rotation):
        yield step.operation()
    elif isinstance(step.gate, POWERS) or step.gate == cirq.I:
        yield step
    else:
        for part in narrower(step):
            if part.qubits:
                yield from _known_gates(part)
