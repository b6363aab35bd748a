"""What every engine is given, and what it must do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import cirq
import sympy
import tensorflow as tf

from tfq_qcnn.circuits.elementary import Rotation, Step
from tfq_qcnn.engines.angles import Angles


@dataclass(frozen=True)
class Program:
    """A lowered circuit, what is read after it, and the error that an engine may make."""

    steps: Sequence[Step]
    qubits: Sequence[cirq.Qid]
    symbols: Sequence[sympy.Symbol]
    measured: Sequence[cirq.Qid]
    tolerance: float

    @property
    def rotations(self) -> list[Rotation]:
        return [step for step in self.steps if isinstance(step, Rotation)]

    def separated(self) -> tuple[list[Step], list[sympy.Symbol], Angles]:
        """The steps with a fresh symbol for each rotation, those symbols, and their values."""
        exponents = [rotation.exponent for rotation in self.rotations]
        symbols = [sympy.Symbol(f"gate{index}") for index in range(len(exponents))]
        fresh = iter(symbols)
        steps = [
            replace(s, exponent=next(fresh)) if isinstance(s, Rotation) else s for s in self.steps
        ]
        return steps, symbols, Angles(exponents, self.symbols)


class Engine(Protocol):
    """Turns inputs and parameters into the probabilities of the measured qubits.

    One is built from a `Program`, and refuses it if it cannot run or cannot fit in memory.
    """

    def __call__(self, inputs: tf.Tensor, parameters: tf.Tensor, /) -> tf.Tensor:
        """Returns `[batch, 2**len(measured)]`, big-endian, and differentiable."""


def working_precision(parameters: tf.Tensor) -> tf.DType:
    """The parameters' own type, unless its matrix products would run as TF32, with three digits."""
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    has_tf32 = any(device.get("compute_capability", (0,))[0] >= 8 for device in details)
    is_on = tf.config.experimental.tensor_float_32_execution_enabled()
    return tf.float64 if has_tf32 and is_on else parameters.dtype
