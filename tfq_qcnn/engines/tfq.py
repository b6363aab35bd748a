"""The TensorFlow Quantum engine: qsim's ops on tensors of circuits."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import tensorflow as tf
import tensorflow.experimental.numpy as tnp

from tfq_qcnn.checks import check_memory
from tfq_qcnn.circuits import preparation
from tfq_qcnn.circuits.elementary import POWERS, Rotation, Step, lower, narrower
from tfq_qcnn.engines.base import Program
from tfq_qcnn.hadamard import walsh_hadamard
from tfq_qcnn.optional import require


class TFQEngine:
    """Appends the program to each input circuit, or to one that prepares each input vector."""

    def __init__(self, program: Program) -> None:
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

    def __call__(self, inputs: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        batch = tf.shape(inputs)[0]
        names = self._names
        values = tf.tile(tf.cast(self._angles(parameters), tf.float32)[None], [batch, 1])
        if inputs.dtype == tf.string:
            # A batch comes from one source, so its first circuit shows a mistake of labels.
            with tf.control_dependencies([assert_on_qubits(inputs[:1], self._qubits)]):
                circuits = tf.identity(inputs)
        else:
            largest = tf.stop_gradient(tf.reduce_max(tf.abs(inputs), 1, keepdims=True))
            states = inputs / tf.cast(largest, inputs.dtype)
            exponents = tf.cast(preparation.exponents(states, tnp), tf.float32)
            template, extra = _template(tuple(self._qubits), exponents.shape[1])
            circuits = tf.tile(template, [batch])
            names, values = extra + names, tf.concat([exponents, values], 1)
        parities = self._expectation(
            self._tfq.append_circuit(circuits, tf.tile(self._program, [batch])),
            tf.constant(names, tf.string),
            values,
            tf.tile(self._strings, [batch, 1]),
        )
        size = self._strings.shape[1] + 1
        parities = tf.concat([tf.ones([batch, 1]), tf.reshape(parities, [-1, size - 1])], 1)
        table = walsh_hadamard(parities, tnp)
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
    if preparation.is_circuit_list(inputs):
        labels = relabelling(qubits or sorted({q for c in inputs for q in c.all_qubits()}))
        return tfq.convert_to_tensor(
            [_serialisable(lower(c.all_operations()), labels) for c in inputs]
        )
    states, qubits = preparation.states_on(inputs, qubits)
    exponents = preparation.exponents(states).astype(np.float32)
    template, names = _template(tuple(relabelling(qubits).values()), exponents.shape[1])
    return tfq.resolve_parameters(tf.tile(template, [len(states)]), tf.constant(names), exponents)


def relabelling(qubits: Sequence[cirq.Qid]) -> dict[cirq.Qid, cirq.Qid]:
    """TFQ's label for each qubit: its own if TFQ knows the type, or else a row of the grid."""
    if set(map(type, qubits)) in ({cirq.GridQubit}, {cirq.LineQubit}):
        return dict(zip(qubits, qubits))
    return dict(zip(qubits, cirq.GridQubit.rect(1, len(qubits))))


def assert_on_qubits(circuits: tf.Tensor, qubits: Sequence[cirq.Qid]) -> Any:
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
