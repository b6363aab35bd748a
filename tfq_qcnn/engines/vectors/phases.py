"""Multiplies each example's state by its own phases, which is how features enter a circuit."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfq_qcnn.engines.devices import is_accelerated, matmul
from tfq_qcnn.engines.gradients import Backward
from tfq_qcnn.engines.vectors.axes import BATCH, Axes

# Multiplying by i takes each pair (x, y) to (-y, x). As a product with a small matrix, that runs
# at the speed of memory, which reversing the last axis does not.
_TIMES_I = np.array([[0.0, 1.0], [-1.0, 0.0]])
_PAIRS_AT_ONCE = 8


def parity_signs(masks: tf.Tensor, n_bits: int, dtype: tf.DType) -> tf.Tensor:
    """`[masks, 2**n_bits]`: -1 where an index has an odd number of a mask's bits, or else 1."""
    ones = tf.raw_ops.PopulationCount(x=tf.range(2**n_bits)[None] & masks[:, None])
    return 1 - 2 * tf.cast(tf.cast(ones, tf.int32) % 2, dtype)


def _string_signs(strings: Sequence[Sequence[int]], axes: Axes, dtype: tf.DType) -> tf.Tensor:
    """`[strings, 2**len(axes)]`: the eigenvalue of each Z string's part on `axes`."""
    bit = {axis: 1 << place for place, axis in enumerate(reversed(axes))}
    masks = [sum(bit.get(qubit, 0) for qubit in string) for string in strings]
    return parity_signs(tf.constant(masks), len(axes), dtype)


class Upload:
    """`exp(i Σ_k angle[b, k] Z_k)` for Z strings `Z_k`, on states as a pass leaves them.

    Those are seen as `[before, batch, after, window]`, and the window ends in the real and the
    imaginary part. Each string is a product of signs on those three sets of qubits.

    Args:
        strings: The qubits of each.
        rows: The axes before the window, the batch among them.
        window: The window's axes.
        columns: Where its angles are among those of all uploads.
    """

    def __init__(
        self, strings: Sequence[tuple[int, ...]], rows: Axes, window: Axes, columns: slice
    ) -> None:
        self._strings, self._window, self.columns = strings, window, columns
        self._rows = [axis for axis in rows if axis != BATCH]
        self._n_before = 2 ** rows.index(BATCH)
        self._shape = [self._n_before, -1, 2 ** len(self._rows) // self._n_before, 2 ** len(window)]
        inside = [[qubit in window for qubit in string] for string in strings]
        self._in_window = np.array([all(flags) for flags in inside], float)
        self._splits = all(all(flags) or not any(flags) for flags in inside)

    def applied(self, state: tf.Tensor, angles: tf.Tensor) -> tuple[tf.Tensor, Backward]:
        """The new state, and from its gradient to those of `state` and of `angles` `[batch, k]`.

        One state that all examples share becomes a batch, and its gradient is not yet summed.
        """
        state = tf.reshape(state, self._shape)
        row_signs = tf.reshape(
            _string_signs(self._strings, self._rows, state.dtype),
            [len(self._strings), self._n_before, -1],
        )
        row_signs = tf.transpose(row_signs, [1, 2, 0])
        window_signs = _string_signs(self._strings, self._window, state.dtype)
        waves = self._by_parts if self._splits and not is_accelerated() else self._whole
        (cos, sin), turned = waves(angles, row_signs, window_signs), self._times_i(state)

        def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
            upstream = tf.reshape(upstream, self._shape)
            gradient = upstream * cos - self._times_i(upstream) * sin
            slopes = tf.reshape(gradient * turned, [-1, self._shape[3]])
            sums = matmul(slopes, window_signs, adjoint_b=True)
            sums = tf.reshape(sums, [*self._shape[:3], len(self._strings)])
            return [gradient, tf.reduce_sum(sums * row_signs[:, None], [0, 2])]

        return state * cos + turned * sin, backward

    def _whole(
        self, angles: tf.Tensor, row_signs: tf.Tensor, window_signs: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The cosine and the sine of every amplitude's phase."""
        terms = tf.reshape(angles[:, None] * row_signs[:, None], [-1, len(self._strings)])
        phases = tf.reshape(matmul(terms, window_signs), self._shape)
        return tf.cos(phases), tf.sin(phases)

    def _by_parts(
        self, angles: tf.Tensor, row_signs: tf.Tensor, window_signs: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Every phase's cosine and sine by the addition theorems, from the rows' and window's."""
        rows = tf.matmul(angles * (1 - self._in_window), row_signs, transpose_b=True)
        window = tf.matmul(angles * self._in_window, window_signs)
        cos, sin = tf.cos(window), tf.sin(window)
        both = tf.stack([tf.cos(rows), tf.sin(rows)], 3)
        return both @ tf.stack([cos, -sin], 1), both @ tf.stack([sin, cos], 1)

    def _times_i(self, state: tf.Tensor) -> tf.Tensor:
        n_pairs = min(_PAIRS_AT_ONCE, self._shape[3] // 2)
        matrix = tf.constant(np.kron(np.eye(n_pairs), _TIMES_I), state.dtype)
        return tf.reshape(matmul(tf.reshape(state, [-1, 2 * n_pairs]), matrix), self._shape)
