"""The engine for any `cirq.Sampler`, and for noise. Gradients come from parameter shifts."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cirq
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfq_qcnn.checks import check_memory
from tfq_qcnn.circuits import storage
from tfq_qcnn.circuits.elementary import Rotation, as_operation
from tfq_qcnn.circuits.preparation import final_states, prepare_state, states_on
from tfq_qcnn.circuits.readout import KEY, frequencies
from tfq_qcnn.engines.experiment import Experiment
from tfq_qcnn.engines.gradients import custom_gradient
from tfq_qcnn.engines.tfq import relabelling
from tfq_qcnn.optional import require

BATCH = 256
"""The most circuits that are sent in one call to the sampler."""

Input = cirq.Circuit | NDArray[Any]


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


class SamplerEngine:
    """Runs circuits on a sampler or, without one, exactly on Cirq's density-matrix simulator.

    Inputs are state vectors, which are prepared without noise, or circuits as text.
    """

    def __init__(self, experiment: Experiment, sampler: cirq.Sampler | None, seed: int) -> None:
        program = experiment.program(noisy=True)
        if sampler is None:
            check_memory(
                f"The density matrix of {len(program.qubits)} qubits",
                4 * 16 * 4 ** len(program.qubits),
                "Set shots=, which samples the noise instead.",
            )
        self._program, self._experiment, self._sampler = program, experiment, sampler
        self._random = np.random.default_rng(seed)
        steps, self._symbols, self._angles = program.separated()
        self._circuit = cirq.Circuit(map(as_operation, steps))
        rules = [_shift_rule(_gaps(rotation)) for rotation in program.rotations]
        self._shifts = [(gate, *pair) for gate, rule in enumerate(rules) for pair in rule]

    @property
    def circuits_a_gradient(self) -> int:
        """How many circuits the gradient for one input takes."""
        return len(self._shifts)

    def __call__(self, inputs: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        def in_python(function: Callable[..., Any], shape: Any, *arguments: tf.Tensor) -> tf.Tensor:
            result = tf.numpy_function(function, arguments, tf.float64)
            return tf.cast(tf.ensure_shape(result, shape), parameters.dtype)

        @custom_gradient
        def run(exponents: tf.Tensor) -> tuple[tf.Tensor, Any]:
            shape = [None, 2 ** len(self._program.measured)]
            table = in_python(self._forward, shape, inputs, exponents)
            return table, lambda g: in_python(self._backward, exponents.shape, inputs, exponents, g)

        return run(self._angles(parameters))

    def vectors(self, inputs: tf.Tensor) -> tf.Tensor:
        """The inputs as state vectors."""
        if inputs.dtype != tf.string:
            return inputs
        qubits = self._program.qubits

        def simulate(texts: NDArray[Any]) -> NDArray[Any]:
            return final_states([self._decode(text) for text in texts], qubits)

        states = tf.numpy_function(simulate, [inputs], tf.complex128)
        return tf.ensure_shape(states, [None, 2 ** len(qubits)])

    def _forward(self, inputs: NDArray[Any], exponents: NDArray[Any]) -> NDArray[Any]:
        tables = np.full((len(inputs), 2 ** len(self._program.measured)), np.nan)
        rows, valid = self._read(inputs)
        for first in range(0, len(rows), BATCH):
            part = slice(first, first + BATCH)
            tables[rows[part]] = self._run(valid[part], exponents[None])[:, 0]
        return tables

    def _backward(
        self, inputs: NDArray[Any], exponents: NDArray[Any], upstream: NDArray[Any]
    ) -> NDArray[Any]:
        rows, valid = self._read(inputs)
        gradient = np.full(len(exponents), 0.0 if len(rows) == len(inputs) else np.nan)
        for first in range(0, len(self._shifts), BATCH):
            gates, shifts, weights = map(np.array, zip(*self._shifts[first : first + BATCH]))
            settings = np.tile(exponents.astype(float), (len(gates), 1))
            settings[np.arange(len(gates)), gates] += shifts
            size = BATCH // len(gates)
            for part in (slice(start, start + size) for start in range(0, len(rows), size)):
                tables = self._run(valid[part], settings)
                np.add.at(
                    gradient, gates, weights * np.einsum("bsk,bk->s", tables, upstream[rows[part]])
                )
        return gradient

    def _read(self, inputs: NDArray[Any]) -> tuple[NDArray[Any], list[Input]]:
        """The rows that hold an input that can be run, and those inputs."""
        if inputs.ndim == 1:
            return np.arange(len(inputs)), [self._decode(text) for text in inputs]
        rows = np.flatnonzero(np.isfinite(inputs).all(axis=1) & inputs.any(axis=1))
        return rows, list(states_on(inputs[rows], self._program.qubits)[0])

    def _decode(self, text: bytes) -> cirq.Circuit:
        qubits = self._program.qubits
        if text.startswith(b"{"):
            circuit, labels = storage.from_text(text), storage.from_text(storage.to_text(qubits))
        else:
            circuit = require("tensorflow_quantum").from_tensor(np.array([text]))[0]
            labels = relabelling(qubits).values()
        for qubit in circuit.all_qubits() - set(labels):
            raise ValueError(
                f"Expected input circuits on the layer's qubits, but one acts on {qubit!r}."
            )
        return circuit.transform_qubits(dict(zip(labels, qubits)))

    def _run(self, inputs: Sequence[Input], settings: NDArray[Any]) -> NDArray[Any]:
        """Tables `[input, setting, outcome]`."""
        qubits, measured = self._program.qubits, self._program.measured
        resolvers = [cirq.ParamResolver(dict(zip(self._symbols, row))) for row in settings.tolist()]
        if self._sampler is None:
            return np.array([[self._exactly(one, r) for r in resolvers] for one in inputs])
        tail = self._circuit + cirq.Circuit(cirq.measure(*measured, key=KEY))
        programs = [
            (one if isinstance(one, cirq.Circuit) else prepare_state(one, qubits)) + tail
            for one in inputs
        ]
        results = self._sampler.run_batch(
            programs, [resolvers] * len(programs), self._experiment.shots or 0
        )
        return np.array([[self._count(result) for result in sweep] for sweep in results])

    def _count(self, result: cirq.Result) -> NDArray[Any]:
        bits = result.measurements[KEY].astype(int)
        chances = np.take(self._experiment.readout_error, bits)
        return frequencies(bits ^ (self._random.random(bits.shape) < chances))

    def _exactly(self, start: Input, resolver: cirq.ParamResolver) -> NDArray[Any]:
        qubits = list(self._program.qubits)
        circuit, state = (
            (start + self._circuit, 0)
            if isinstance(start, cirq.Circuit)
            else (self._circuit, start)
        )
        simulator = cirq.DensityMatrixSimulator(dtype=np.complex128)
        matrix = simulator.simulate(circuit, resolver, qubits, state).final_density_matrix
        diagonal = matrix.diagonal().real.clip(0).reshape([2] * len(qubits))
        kept = [qubits.index(qubit) for qubit in self._program.measured]
        return np.einsum(diagonal, range(len(qubits)), kept).ravel()
