"""Runs a function of a batch piece by piece, so that memory holds the work of one piece."""

import functools

import tensorflow as tf

from tfq_qcnn.engines.gradients import Backward, Differentiable


def in_pieces(function: Differentiable, largest: int, at_once: int = 1) -> Differentiable:
    """`function(batch, *shared)`, `largest` rows at a time. Its gradient runs each piece again."""
    each = functools.partial(tf.map_fn, parallel_iterations=at_once)

    def run(batch: tf.Tensor, *shared: tf.Tensor) -> tuple[tf.Tensor, Backward]:
        length = tf.shape(batch)[0]
        count = tf.maximum((length + largest - 1) // largest, 1)
        size = (length + count - 1) // count
        # XLA needs pieces of one shape, so the last repeats a row, which is then left out.
        rows = tf.reshape(tf.range(count * size), [count, size])

        def piece(rows: tf.Tensor) -> tuple[tf.Tensor, Backward]:
            return function(tf.gather(batch, tf.minimum(rows, length - 1)), *shared)

        def joined(pieces: tf.Tensor) -> tf.Tensor:
            return tf.reshape(pieces, tf.concat([[-1], tf.shape(pieces)[2:]], 0))[:length]

        def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
            padded = tf.pad(upstream, [[0, count * size - length], [0, 0]])
            own, *common = each(
                lambda rows: list(piece(rows)[1](tf.gather(padded, rows))),
                rows,
                fn_output_signature=[tensor.dtype for tensor in (batch, *shared)],
            )
            return [joined(own), *(tf.reduce_sum(gradient, 0) for gradient in common)]

        dtype = shared[0].dtype.real_dtype
        return joined(each(lambda rows: piece(rows)[0], rows, fn_output_signature=dtype)), backward

    return run
