"""Runs a function of a batch piece by piece, so that memory holds the work of one piece."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfq_qcnn.engines.gradients import Decorator, custom_gradient, forget_gradients, forward_only


def in_pieces(
    function: Callable[[tf.Tensor, Sequence[tf.Tensor], Decorator], tf.Tensor],
    batch: tf.Tensor,
    shared: Sequence[tf.Tensor],
    largest: int,
    at_once: int = 1,
) -> tf.Tensor:
    """`function(batch, shared, decorator)`, `largest` rows at a time. A gradient reruns each."""
    each = functools.partial(tf.map_fn, parallel_iterations=at_once)

    @custom_gradient
    def run(batch: tf.Tensor, *shared: tf.Tensor) -> tuple[tf.Tensor, Any]:
        length = tf.shape(batch)[0]
        count = tf.maximum((length + largest - 1) // largest, 1)
        size = (length + count - 1) // count
        # XLA needs pieces of one shape, so the last repeats a row, which is then left out.
        rows = tf.reshape(tf.range(count * size), [count, size])

        def piece(rows: tf.Tensor) -> tf.Tensor:
            return tf.gather(batch, tf.minimum(rows, length - 1))

        def joined(pieces: tf.Tensor) -> tf.Tensor:
            return tf.reshape(pieces, tf.concat([[-1], tf.shape(pieces)[2:]], 0))[:length]

        def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
            padded = tf.pad(upstream, [[0, count * size - length], [0, 0]])

            def differentiate(rows: tf.Tensor) -> list[tf.Tensor]:
                inputs = [piece(rows), *shared]
                with tf.GradientTape() as tape:
                    tape.watch(inputs)
                    output = function(inputs[0], shared, custom_gradient)
                gradients = tape.gradient(output, inputs, tf.gather(padded, rows), "zero")
                forget_gradients()
                return gradients

            dtypes = [tensor.dtype for tensor in (batch, *shared)]
            own, *common = each(differentiate, rows, fn_output_signature=dtypes)
            return [joined(own), *(tf.reduce_sum(gradient, 0) for gradient in common)]

        def forward(rows: tf.Tensor) -> tf.Tensor:
            return function(piece(rows), shared, forward_only)

        return joined(each(forward, rows, fn_output_signature=shared[0].dtype.real_dtype)), backward

    return run(batch, *shared)
