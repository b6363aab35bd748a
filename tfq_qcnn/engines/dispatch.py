"""Chooses the engine for an experiment and an input, and measures what it returns."""

import contextlib
import functools
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfq_qcnn import mps
from tfq_qcnn.checks import check_state_shape, check_states, shape_error
from tfq_qcnn.circuits import storage
from tfq_qcnn.circuits.preparation import final_states
from tfq_qcnn.engines import shots
from tfq_qcnn.engines.base import Engine, Program
from tfq_qcnn.engines.experiment import Experiment
from tfq_qcnn.engines.mps import MPSEngine
from tfq_qcnn.engines.samplers import SamplerEngine
from tfq_qcnn.engines.tfq import TFQEngine, assert_on_qubits, circuit_tensor, relabelling
from tfq_qcnn.engines.vectors import VectorEngine
from tfq_qcnn.optional import available, require

logger = logging.getLogger("tfq_qcnn")


@contextlib.contextmanager
def _assertions_as_errors() -> Iterator[None]:
    """Raises our own failed assertions without TensorFlow's pages of traceback."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        ours = re.search(r"(Expected input circuits|Truncating).*", error.message)
        if not ours:
            raise
        raise ValueError(re.sub(r"[][]|b?'", "", ours[0])) from None


class Dispatcher:
    """The engines of one layer. Each is set up when it is first needed."""

    def __init__(self, experiment: Experiment, seed: int) -> None:
        self._experiment = experiment
        self._ideal = experiment.program(noisy=False)
        self._engine = functools.cache(lambda kind: kind(self._ideal))
        # One graph runs many times faster than its ops do one by one.
        # As a bare method, TensorFlow would count all layers' first traces as retracing, and warn.
        self._as_graph = tf.function(
            functools.partial(self._table), autograph=False, reduce_retracing=True
        )

        self._sampler = experiment.backend if isinstance(experiment.backend, cirq.Sampler) else None
        self._circuit_runner = None
        if (
            self._sampler is None
            and experiment.noise is not None
            and experiment.shots
            and available("qsimcirq")
        ):
            self._sampler = require("qsimcirq").QSimSimulator(seed=seed)
        if self._sampler is not None or experiment.noise is not None:
            self._circuit_runner = SamplerEngine(experiment, self._sampler, seed)
        elif experiment.backend == "tfq":
            self._engine(TFQEngine)
        if isinstance(experiment.backend, cirq.Sampler):
            logger.warning(
                "Each input takes one sampler circuit of %d shots, and its gradient %d more.",
                experiment.shots,
                self.circuits_a_gradient,
            )

    @property
    def circuits_a_gradient(self) -> int:
        if self._circuit_runner is None or self._experiment.gradient == "noiseless":
            return 0
        return self._circuit_runner.circuits_a_gradient

    def compiles(self, rank: int) -> bool:
        """Whether XLA can compile the work on inputs of this rank."""
        few_shots = (self._experiment.shots or 0) <= shots.MOST_DRAWN
        return self._circuit_runner is None and self._exact_kind(rank) is VectorEngine and few_shots

    def check_shape(self, shape: Sequence[int | None], circuits: bool) -> None:
        """Refuses inputs of a shape or a kind that the backend cannot take."""
        if len(shape) == mps.RANK:
            mps.check_mps_shape(shape, len(self._ideal.qubits))
            if self._circuit_runner is not None or self._experiment.backend == "tfq":
                raise ValueError(
                    "Matrix product states run only on the TensorFlow backend, without noise."
                )
        elif not circuits:
            check_state_shape(shape, len(self._ideal.qubits))
        elif len(shape) != 1:
            raise shape_error("circuits", "(batch,)", shape, "Pass a flat list of circuits.")
        elif self._experiment.backend == "tensorflow":
            raise ValueError(
                "Expected state vectors for backend='tensorflow', but got circuits. "
                "Use backend='auto'."
            )

    def prepare(self, rank: int) -> None:
        """Sets up the engine for inputs of this rank, which refuses a size that cannot fit."""
        if self._circuit_runner is None:
            self._engine(self._exact_kind(rank))

    def check_values(self, inputs: NDArray[Any]) -> None:
        """Refuses a state that is zero or not finite, or a circuit on other qubits."""
        if inputs.ndim == mps.RANK:
            mps.check_mps(inputs)
        elif inputs.dtype.kind not in "OS":
            check_states(inputs, len(self._ideal.qubits))
        elif self._circuit_runner is None:
            with _assertions_as_errors():
                assert_on_qubits(tf.constant(inputs), [*relabelling(self._ideal.qubits).values()])

    def truncation_errors(self, states: NDArray[Any], parameters: tf.Tensor) -> NDArray[Any]:
        """The MPS engine's estimate for each state."""
        if states.ndim != mps.RANK:
            return np.zeros(len(states))
        _, errors = tf.function(self._engine(MPSEngine).estimate, autograph=False)(
            states, parameters
        )
        return np.zeros(len(states)) if errors is None else errors.numpy()

    def encode(self, circuits: Sequence[cirq.AbstractCircuit], as_vectors: bool) -> NDArray[Any]:
        """Circuits in the form that the engine reads."""
        qubits = self._ideal.qubits
        for index, circuit in enumerate(circuits):
            for qubit in circuit.all_qubits() - set(qubits):
                raise ValueError(
                    f"Expected input circuits on the layer's qubits, {qubits[0]!r} to "
                    f"{qubits[-1]!r}, but circuit {index} acts on {qubit!r}."
                )
            if cirq.is_parameterized(circuit):
                raise ValueError(
                    f"Expected input circuits without symbols, but circuit {index} has some."
                )
        if self._circuit_runner is not None:
            return np.array([storage.to_text(circuit).encode() for circuit in circuits], object)
        if as_vectors or self._experiment.backend == "tensorflow":
            return final_states(circuits, qubits)
        return circuit_tensor(circuits, qubits).numpy()

    def __call__(
        self, inputs: tf.Tensor, parameters: tf.Tensor, seed: tf.Tensor | None, predicting: bool
    ) -> tf.Tensor:
        """`[batch, 2**measured]`: probabilities or, with shots, frequencies."""
        if not tf.executing_eagerly():
            return self._table(inputs, parameters, seed, predicting)
        self.check_values(inputs.numpy())
        self.prepare(inputs.shape.rank)
        # A graph would wrap a sampler's errors in its own.
        run = self._as_graph if self._circuit_runner is None else self._table
        with _assertions_as_errors():
            return run(inputs, parameters, seed, predicting)

    def _exact_kind(self, rank: int) -> Callable[[Program], Engine]:
        if rank == mps.RANK:
            return MPSEngine
        return TFQEngine if rank == 1 or self._experiment.backend == "tfq" else VectorEngine

    def _table(
        self, inputs: tf.Tensor, parameters: tf.Tensor, seed: tf.Tensor | None, predicting: bool
    ) -> tf.Tensor:
        experiment, runner = self._experiment, self._circuit_runner
        if inputs.dtype not in (tf.string, tf.float64, tf.complex64, tf.complex128):
            inputs = tf.cast(inputs, parameters.dtype)
        if runner is None:
            engine = self._engine(self._exact_kind(inputs.shape.rank))
            run = engine.predict if predicting and isinstance(engine, VectorEngine) else engine
            table = run(inputs, parameters)
        elif experiment.gradient == "shift":
            table = runner(inputs, parameters)
        else:
            ideal = self._engine(VectorEngine)(runner.vectors(inputs), parameters)
            table = runner(inputs, tf.stop_gradient(parameters)) + (ideal - tf.stop_gradient(ideal))
        if self._sampler is not None:
            return table
        if any(experiment.readout_error):
            table = shots.misread(table, experiment.readout_error)
        return shots.sampled(table, experiment.shots, seed) if experiment.shots else table
