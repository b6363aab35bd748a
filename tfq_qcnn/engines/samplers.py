"""The engine for any `cirq.Sampler`, and for noise on many qubits, with parameter shifts."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cirq
import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import Array
from tfq_qcnn.circuits import storage
from tfq_qcnn.circuits.elementary import Rotation, as_operation
from tfq_qcnn.circuits.jobs import run_jobs
from tfq_qcnn.circuits.preparation import final_states, prepare_state
from tfq_qcnn.circuits.readout import KEY, tally
from tfq_qcnn.engines.base import Engine
from tfq_qcnn.engines.gradients import Backward, with_gradient
from tfq_qcnn.engines.program import Program
from tfq_qcnn.engines.tfq import relabelling
from tfq_qcnn.engines.vectors import VectorEngine
from tfq_qcnn.optional import noisy_simulator, require
from tfq_qcnn.states.circuits import check_qubits

BATCH = 256
"""The most circuits that are sent in one call to the sampler."""


@functools.cache
def _shift_rule(gaps: tuple[float, ...]) -> list[tuple[float, float]]:
    """`(shift, weight)` pairs with `f'(t) = sum(weight * f(t + shift))`.

    This is exact for any `f` made of the waves `exp(1j * pi * gap * t)`. A plain rotation has one
    gap and needs two shifts. A controlled one has up to three.
    """
    rates = np.pi * np.array(gaps)
    shifts = (np.arange(len(gaps)) + 0.5) * np.pi / rates.max()
    weights = np.linalg.solve(2 * np.sin(np.outer(rates, shifts)), rates)
    return [
        (sign * shift, sign * weight) for shift, weight in zip(shifts, weights) for sign in (1, -1)
    ]


def _gaps(rotation: Rotation) -> tuple[float, ...]:
    levels = [turns + rotation.global_shift for turns in rotation.family()._eigen_shifts()]
    levels += [0.0] * bool(rotation.controls)
    return tuple(sorted({round(abs(a - b), 12) for a in levels for b in levels} - {0}))


class SamplerEngine(Engine):
    """Inputs are state vectors, which are prepared without noise, or circuits as text.

    No shift reaches a state vector, so layers before the circuit get the ideal circuit's gradient.
    """

    backend, takes = "sampler", ("vectors", "circuits")
    automatic = takes
    runs_noise = in_python = measures = True

    @classmethod
    def suits(cls, program: Program) -> bool:
        options = program.options
        return bool(options.shots and (options.sampler or options.noise is not None))

    def __init__(self, program: Program, dtype: tf.DType) -> None:
        super().__init__(program, dtype)
        options = program.options
        self._sampler = options.sampler or noisy_simulator(options.seed)
        self._random = np.random.default_rng(options.seed)
        steps, self._symbols, self._angles = program.separated()
        self._circuit = cirq.Circuit(map(as_operation, steps))
        rules = [_shift_rule(_gaps(step)) for step in steps if isinstance(step, Rotation)]
        self._shifts = [(gate, *pair) for gate, rule in enumerate(rules) for pair in rule]
        self.circuits_a_gradient = len(self._shifts) * (options.gradient == "shift")

    def encode(self, circuits: Sequence[cirq.AbstractCircuit]) -> Array:
        return np.array([storage.to_text(circuit).encode() for circuit in circuits], object)

    def __call__(self, inputs: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        def in_python(function: Callable[..., Array], shape: Any, *given: tf.Tensor) -> tf.Tensor:
            result = tf.numpy_function(function, [tf.stop_gradient(inputs), *given], tf.float64)
            return tf.cast(tf.ensure_shape(result, shape), self.dtype)

        def run(exponents: tf.Tensor) -> tuple[tf.Tensor, Backward]:
            def slope(*given: tf.Tensor) -> tuple[tf.Tensor, Backward]:
                return in_python(self._backward, exponents.shape, *given), _refuse_curvature

            table = in_python(self._forward, [None, 2 ** len(self.program.measured)], exponents)
            return table, lambda upstream: [with_gradient(slope, exponents, upstream)]

        by_shifts, still = bool(self.circuits_a_gradient), tf.stop_gradient(parameters)
        table = with_gradient(run, self._angles(parameters if by_shifts else still))
        if not by_shifts:
            table = tf.stop_gradient(table)
        elif inputs.dtype == tf.string:
            return table
        ideal = self._ideal(
            as_vectors(inputs, self.program.qubits), still if by_shifts else parameters
        )
        return table + (ideal - tf.stop_gradient(ideal))

    @functools.cached_property
    def _ideal(self) -> Engine:
        return VectorEngine(self.program, self.dtype)

    def counts(self, inputs: Array, parameters: tf.Tensor, shots: int) -> Array:
        """What came back `(batch, outcome)`, with no shot at all for an input whose job failed."""
        return self._count(inputs, self._angles(parameters).numpy()[None], shots)[:, 0]

    def _forward(self, inputs: Array, exponents: Array) -> Array:
        return self._frequencies(inputs, exponents[None])[:, 0]

    def _backward(self, inputs: Array, exponents: Array, upstream: Array) -> Array:
        gradient = np.zeros(len(exponents))
        for first in range(0, len(self._shifts), BATCH):
            gates, shifts, weights = map(np.array, zip(*self._shifts[first : first + BATCH]))
            settings = np.tile(exponents.astype(float), (len(gates), 1))
            settings[np.arange(len(gates)), gates] += shifts
            slopes = np.einsum("bsk,bk->s", self._frequencies(inputs, settings), upstream)
            np.add.at(gradient, gates, weights * slopes)
        if not np.isfinite(gradient).all():
            raise RuntimeError("An input has no table, so this step was not taken.")
        return gradient

    def _frequencies(self, inputs: Array, settings: Array) -> Array:
        shots = self.program.options.shots or 0
        counts = self._count(inputs, settings, shots)
        totals = counts.sum(axis=2, keepdims=True)
        if not np.isin(totals, (0, shots)).all():
            raise RuntimeError(
                f"Expected {shots} shots from the sampler, but got "
                f"{totals[totals != shots].max()}. "
                "hardware.measure and predict_from_counts take any number."
            )
        return counts / np.where(totals, totals, np.nan)

    def _count(self, inputs: Array, settings: Array, shots: int) -> Array:
        """Counts `[input, setting, outcome]`."""
        measured = self.program.measured
        resolvers = [cirq.ParamResolver(dict(zip(self._symbols, row))) for row in settings.tolist()]
        tail = self._circuit + cirq.Circuit(cirq.measure(*measured, key=KEY))
        counts = np.zeros((len(inputs), len(settings), 2 ** len(measured)), int)
        rows = [r for r, x in enumerate(inputs) if inputs.ndim == 1 or 0 < abs(x).max() < np.inf]
        size = BATCH // len(settings)
        for part in (rows[first : first + size] for first in range(0, len(rows), size)):
            programs = {row: as_circuit(inputs[row], self.program.qubits) + tail for row in part}
            for row, found in run_jobs(self._sampler, programs, resolvers, shots).items():
                counts[row] = [tally(self._misread(one.measurements[KEY])) for one in found]
        return counts

    def _misread(self, bits: Array) -> Array:
        chances = np.take(self.program.options.readout_error, bits.astype(int))
        return bits.astype(int) ^ (self._random.random(bits.shape) < chances)


def as_circuit(one: bytes | Array, qubits: Sequence[cirq.Qid]) -> cirq.Circuit:
    """What prepares one input: a state vector, our own text, or TFQ's."""
    if not isinstance(one, bytes):
        return prepare_state(one, qubits)
    if one.startswith(b"{"):
        circuit, labels = storage.from_text(one), storage.from_text(storage.to_text(qubits))
    else:
        circuit = require("tensorflow_quantum").from_tensor(np.array([one]))[0]
        labels = list(relabelling(qubits).values())
    check_qubits([circuit], labels)
    return circuit.transform_qubits(dict(zip(labels, qubits)))


def as_vectors(inputs: tf.Tensor, qubits: Sequence[cirq.Qid]) -> tf.Tensor:
    """The inputs as state vectors."""
    if inputs.dtype != tf.string:
        return inputs

    def simulate(texts: Array) -> Array:
        return final_states([as_circuit(text, qubits) for text in texts], qubits)

    return tf.ensure_shape(
        tf.numpy_function(simulate, [inputs], tf.complex128), [None, 2 ** len(qubits)]
    )


def _refuse_curvature(_: tf.Tensor) -> Any:
    raise ValueError("Parameter shifts give no second derivative. Use backend='tensorflow'.")
