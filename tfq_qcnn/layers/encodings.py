"""Layers that turn classical features into state vectors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import check_count, check_memory, check_states, shape_error
from tfq_qcnn.layers.base import Layer, plain_python, register


class Encoding(Layer):
    """Flattens each example, and encodes `(features - center) / spread` on `n_qubits` qubits."""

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

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, int]:
        if len(input_shape) < 2 or None in input_shape[1:]:
            raise shape_error("features", "(batch, ...)", input_shape, "Pass one example a row.")
        return input_shape[0], 2**self.n_qubits

    @plain_python
    def call(self, features: Any) -> tf.Tensor:
        self.compute_output_shape(tuple(features.shape))
        if features.dtype.is_complex:
            raise ValueError(
                "Expected real features, but got complex ones. Pass states as they are."
            )
        flat = tf.reshape(tf.cast(features, tf.float64), [-1, math.prod(features.shape[1:])])
        return self._encode(tf.cast((flat - self._center) / self._spread, self.dtype))

    def _encode(self, features: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        scaling = {"center": self._center.tolist(), "spread": self._spread.tolist()}
        return {**super().get_config(), "n_qubits": self.n_qubits, **scaling}


@register
class AmplitudeEncoding(Encoding):
    """The features, padded with zeros and normalised, as the amplitudes.

    Normalising loses the features' length and overall sign. A `constant`, put after them as one
    more amplitude, keeps both, and gives a row of zeros a state too.

    >>> AmplitudeEncoding(2)(tf.constant([[3.0, 0.0, 4.0]])).numpy()
    array([[0.6, 0. , 0.8, 0. ]], dtype=float32)
    """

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

    def _encode(self, features: tf.Tensor) -> tf.Tensor:
        if self.constant:
            features = tf.pad(features, [[0, 0], [0, 1]], constant_values=self.constant)
        if tf.executing_eagerly():
            check_states(np.pad(features, [[0, 0], [0, 2**self.n_qubits - features.shape[1]]]))
        features /= tf.stop_gradient(tf.reduce_max(tf.abs(features), 1, keepdims=True))
        features /= tf.norm(features, axis=1, keepdims=True)
        return tf.pad(features, [[0, 0], [0, 2**self.n_qubits - features.shape[1]]])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "constant": self.constant}


@register
class AngleEncoding(Encoding):
    """A product state in which feature `j` is an angle, in radians, for qubit `j % n_qubits`.

    Each qubit's first feature is a Y rotation. Further ones are Z and Y rotations in turn.

    >>> AngleEncoding(1)(tf.constant([[np.pi / 2]])).numpy().round(3)
    array([[0.707, 0.707]], dtype=float32)
    """

    def compute_output_spec(self, features: Any) -> Any:
        shape = self.compute_output_shape(features.shape)
        is_complex = math.prod(features.shape[1:]) > self.n_qubits
        dtype = np.result_type(self.dtype, np.complex64 if is_complex else self.dtype)
        return tf.keras.KerasTensor(shape, dtype.name)

    def _encode(self, features: tf.Tensor) -> tf.Tensor:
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


ENCODINGS: dict[str, type[Encoding]] = {"amplitude": AmplitudeEncoding, "angle": AngleEncoding}
