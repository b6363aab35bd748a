"""What every engine must do, and how one is chosen."""

from collections.abc import Sequence
from typing import ClassVar

import cirq
import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import Array, check_choice
from tfq_qcnn.circuits.preparation import final_states
from tfq_qcnn.engines.program import Program

ENGINES: list[type["Engine"]] = []


class Engine:
    """Turns inputs and parameters into the probabilities of the measured qubits.

    Define a subclass, and pass it or its `backend` as `backend=`. Shots and readout error are
    added to what it returns. Its constructor should refuse a program that cannot fit in memory.

    Attributes:
        backend: The value of `backend=` that asks for it.
        takes: The kinds of input that it runs.
        automatic: Those for which `backend="auto"` chooses it.
        runs_noise: Whether it runs `program.noisy_steps`.
        compiles: Whether XLA can compile it.
        stacks: Whether several models are trained faster as one, by `tf.vectorized_map`.
        in_python: Whether it leaves TensorFlow, so that no SavedModel can hold it.
        measures: Whether its table already has the shots and the readout error in it.
        circuits_a_gradient: How many circuits the gradient for one input takes on a sampler.
    """

    backend: ClassVar[str]
    takes: ClassVar[tuple[str, ...]] = ("vectors",)
    automatic: ClassVar[tuple[str, ...]] = ()
    runs_noise = compiles = stacks = in_python = measures = False
    circuits_a_gradient = 0

    def __init_subclass__(cls) -> None:
        ENGINES.append(cls)

    @classmethod
    def suits(cls, program: Program) -> bool:
        """Whether it is the engine to run this program, given the right backend and input."""
        return True

    def __init__(self, program: Program, dtype: tf.DType) -> None:
        self.program, self.dtype = program, dtype

    def __call__(self, inputs: tf.Tensor, parameters: tf.Tensor) -> tf.Tensor:
        """Returns `[batch, 2**len(program.measured)]`, big-endian, and differentiable."""
        raise NotImplementedError

    def prepare(self, parameters: tf.Tensor, batch: int | None) -> Sequence[tf.Tensor]:
        """What `predict` needs of the parameters for such a batch. It is kept while they last."""
        return [parameters]

    def predict(self, inputs: tf.Tensor, *prepared: tf.Tensor) -> tf.Tensor:
        """The same table, where a gradient is unlikely to follow."""
        return self(inputs, *prepared)

    def encode(self, circuits: Sequence[cirq.AbstractCircuit]) -> Array:
        """Input circuits in a form that this engine takes."""
        return final_states(circuits, self.program.qubits)

    def check(self, inputs: Array) -> None:
        """Refuses, before any work, inputs that this engine alone cannot run."""

    def errors(self, inputs: Array, parameters: tf.Tensor) -> Array:
        """An estimate of each table's largest error."""
        return np.zeros(len(inputs))


def choose(program: Program, kind: str | None) -> type[Engine]:
    """The engine for these options and this kind of input, or any. The newest one wins."""
    options, engines = program.options, ENGINES[::-1]
    backend = "sampler" if options.sampler else options.backend
    if not options.sampler:
        check_choice("backend", backend, {"auto", *(e.backend for e in engines)} - {"sampler"})
    fitting = [
        engine
        for engine in engines
        if (kind in engine.automatic if backend == "auto" else backend == engine.backend)
        and kind in (None, *engine.takes)
        and (engine.runs_noise or options.noise is None)
        and engine.suits(program)
    ]
    if not fitting:
        noise = "" if options.noise is None else " with noise. Try without noise"
        raise ValueError(f"The backend {backend!r} has no engine for {kind or 'states'}{noise}.")
    return min(fitting, key=lambda engine: (engine.runs_noise, engine.measures))
