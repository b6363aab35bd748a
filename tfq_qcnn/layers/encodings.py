"""Layers that turn classical features into state vectors."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import Array, check_count, check_memory, refuse_rows, shape_error
from tfq_qcnn.layers.base import Layer, plain_python, uncast
from tfq_qcnn.states import KINDS

ENCODINGS: dict[str, type["Encoding"]] = {}

_MOST_ANGLE_QUBITS = 8
_NO_STATE = "Expected features with a state, but a row is all zero. Remove it, or set constant=1."


class Encoding(Layer):
    """Flattens each example, and encodes `(features - center) / spread` on `n_qubits` qubits.

    A subclass defines `encode`. `encoding=` then takes its `key`.
    """

    key: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "key" in vars(cls):
            ENCODINGS[cls.key] = cls

    @staticmethod
    def _input_type(precision: str) -> str:
        return "float64"

    @classmethod
    def suited(cls, mean: Array, deviation: Array) -> dict[str, Any]:
        """The arguments that suit features of these means and standard deviations."""
        return {"n_qubits": len(mean).bit_length(), "center": mean, "spread": deviation}

    def __init__(
        self,
        n_qubits: int,
        *,
        center: float | Sequence[float] = 0.0,
        spread: float | Sequence[float] = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        check_count("n_qubits", n_qubits)
        check_memory(f"A state of {n_qubits} qubits", 8 * 2 ** int(n_qubits), "Use fewer qubits.")
        self.n_qubits = int(n_qubits)
        self._center, self._spread = np.array(center, float), np.array(spread, float)
        if not (
            np.isfinite(self._center).all()
            and np.isfinite(self._spread).all()
            and self._spread.all()
        ):
            raise ValueError("Expected a finite center, and a finite spread that is not zero.")

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, int]:
        if len(input_shape) < 2 or None in input_shape[1:]:
            raise shape_error("features", "(batch, ...)", input_shape, "Pass one example a row.")
        return input_shape[0], 2**self.n_qubits

    def compute_output_spec(self, features: Any) -> Any:
        shape = self.compute_output_shape(features.shape)
        return tf.keras.KerasTensor(shape, KINDS["vectors"].dtype(self.dtype))

    @plain_python
    def call(self, features: Any) -> tf.Tensor:
        features = uncast(features)
        self.compute_output_shape(tuple(features.shape))
        if features.dtype.is_complex:
            raise ValueError(
                "Expected real features, but got complex ones. Pass states as they are."
            )
        flat = tf.reshape(tf.cast(features, tf.float64), [-1, math.prod(features.shape[1:])])
        if tf.executing_eagerly():
            self.check(flat.numpy())
        return self.encode(tf.cast((flat - self._center) / self._spread, self.dtype))

    def encode(self, features: tf.Tensor) -> tf.Tensor:
        """State vectors `[batch, 2**n_qubits]` for scaled features `[batch, count]`."""
        raise NotImplementedError

    def check(self, features: Array) -> None:
        """Refuses a row that has no state."""

    def get_config(self) -> dict[str, Any]:
        scaling = {"center": self._center.tolist(), "spread": self._spread.tolist()}
        return {**super().get_config(), "n_qubits": self.n_qubits, **scaling}


class AmplitudeEncoding(Encoding):
    """The features, padded with zeros and normalised, as the amplitudes.

    Normalising loses the features' length and overall sign. A `constant`, put after them as one
    more amplitude, keeps both, and gives a row of zeros a state too.

    >>> AmplitudeEncoding(2)(tf.constant([[3.0, 0.0, 4.0]])).numpy()
    array([[0.6, 0. , 0.8, 0. ]], dtype=float32)
    """

    key = "amplitude"

    @classmethod
    def suited(cls, mean: Array, deviation: Array) -> dict[str, Any]:
        # A constant as long as a typical row lets products with it, which are linear, count.
        return {**super().suited(mean, deviation), "constant": math.sqrt(len(mean))}

    def check(self, features: Array) -> None:
        scaled = ((features - self._center) / self._spread).astype(self.dtype)
        refuse_rows(~scaled.any(axis=1) & (not self.constant), _NO_STATE.replace("a row", "row {}"))

    def __init__(self, n_qubits: int, *, constant: float = 0.0, **kwargs: Any) -> None:
        super().__init__(n_qubits, **kwargs)
        self.constant = float(constant)

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, int]:
        shape = super().compute_output_shape(input_shape)
        count = math.prod(input_shape[1:]) + bool(self.constant)
        if count > shape[1]:
            raise ValueError(
                f"Expected at most {shape[1]} amplitudes for {self.n_qubits} qubits, but got "
                f"{count}. Use {(count - 1).bit_length()} qubits, or fewer features."
            )
        return shape

    def encode(self, features: tf.Tensor) -> tf.Tensor:
        if self.constant:
            features = tf.pad(features, [[0, 0], [0, 1]], constant_values=self.constant)
        largest = tf.stop_gradient(tf.reduce_max(tf.abs(features), 1, keepdims=True))
        # One NaN would spread to every weight.
        checks = [] if self.constant else [tf.Assert(~tf.reduce_any(largest == 0), [_NO_STATE])]
        with tf.control_dependencies(checks):
            features /= largest
        features /= tf.norm(features, axis=1, keepdims=True)
        return tf.pad(features, [[0, 0], [0, 2**self.n_qubits - features.shape[1]]])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "constant": self.constant}


class AngleEncoding(Encoding):
    """A product state in which feature `j` is an angle, in radians, for qubit `j % n_qubits`.

    Each qubit's first feature is a Y rotation. Further ones are Z and Y rotations in turn.

    >>> AngleEncoding(1)(tf.constant([[np.pi / 2]])).numpy().round(3)
    array([[0.707, 0.707]], dtype=float32)
    """

    key = "angle"

    @classmethod
    def suited(cls, mean: Array, deviation: Array) -> dict[str, Any]:
        # Three deviations to either side span the half turn from one pole to the other.
        scaling = {"center": mean - 3 * deviation, "spread": 6 * deviation / np.pi}
        return {"n_qubits": min(len(mean), _MOST_ANGLE_QUBITS), **scaling}

    def encode(self, features: tf.Tensor) -> tf.Tensor:
        rounds = -(-features.shape[1] // self.n_qubits)
        halves = tf.pad(features / 2, [[0, 0], [0, rounds * self.n_qubits - features.shape[1]]])
        cosines, sines = (tf.split(wave(halves), rounds, 1) for wave in (tf.cos, tf.sin))
        zero, one = cosines[0], sines[0]
        for index in range(1, rounds):
            dtype = tf.complex128 if self.dtype == "float64" else tf.complex64
            zero, one, cos, sin = (
                tf.cast(x, dtype) for x in (zero, one, cosines[index], sines[index])
            )
            if index % 2:
                zero, one = zero * (cos - 1j * sin), one * (cos + 1j * sin)
            else:
                zero, one = cos * zero - sin * one, sin * zero + cos * one
        state, *others = tf.unstack(tf.stack([zero, one], 2), axis=1)[::-1]
        for qubit in others:
            state = tf.reshape(qubit[:, :, None] * state[:, None], [-1, 2 * state.shape[1]])
        return state
