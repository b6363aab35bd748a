"""Multiplies each example's state by its own phases, which is how features enter a circuit."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfq_qcnn.engines.devices import is_accelerated, matmul
from tfq_qcnn.engines.gradients import Backward
from tfq_qcnn.engines.pairs import as_pairs, from_pairs
from tfq_qcnn.engines.vectors.axes import BATCH, Axes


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

    Those are seen as complex numbers `[before, batch, after, window]`. Each string is a product of
    signs on those three sets of qubits.

    Args:
        strings: The qubits of each.
        rows: The axes before the window, the batch among them.
        window: The window's qubits.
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
        amplitudes = self._complex(state)
        row_signs = tf.reshape(
            _string_signs(self._strings, self._rows, state.dtype),
            [len(self._strings), self._n_before, -1],
        )
        row_signs = tf.transpose(row_signs, [1, 2, 0])
        window_signs = _string_signs(self._strings, self._window, state.dtype)
        factors_of = self._by_parts if self._splits and not is_accelerated() else self._whole
        factors = factors_of(angles, row_signs, window_signs)

        def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
            gradient = self._complex(upstream) * tf.math.conj(factors)
            slopes = tf.math.imag(gradient * tf.math.conj(amplitudes))
            sums = matmul(tf.reshape(slopes, [-1, self._shape[3]]), window_signs, adjoint_b=True)
            sums = tf.reshape(sums, [*self._shape[:3], len(self._strings)])
            return [as_pairs(gradient), tf.reduce_sum(sums * row_signs[:, None], [0, 2])]

        return as_pairs(amplitudes * factors), backward

    def _complex(self, state: tf.Tensor) -> tf.Tensor:
        return from_pairs(tf.reshape(state, [*self._shape, 2]))

    def _whole(self, angles: tf.Tensor, row_signs: tf.Tensor, window_signs: tf.Tensor) -> tf.Tensor:
        """The factor of every amplitude, from its own phase."""
        terms = tf.reshape(angles[:, None] * row_signs[:, None], [-1, len(self._strings)])
        return _exp_i(tf.reshape(matmul(terms, window_signs), self._shape))

    def _by_parts(
        self, angles: tf.Tensor, row_signs: tf.Tensor, window_signs: tf.Tensor
    ) -> tf.Tensor:
        """The factor of every amplitude, as that of its row times that of its window."""
        rows = tf.matmul(angles * (1 - self._in_window), row_signs, transpose_b=True)
        window = tf.matmul(angles * self._in_window, window_signs)
        # A matrix product is faster at this than broadcasting.
        return _exp_i(rows)[..., None] @ _exp_i(window)[:, None]


def _exp_i(phases: tf.Tensor) -> tf.Tensor:
    return tf.complex(tf.cos(phases), tf.sin(phases))
