"""Applies the blocks to a batch of states, and differentiates that by the adjoint method."""

import functools
from collections.abc import Callable, Sequence

import tensorflow as tf

from tfq_qcnn.engines.gradients import Decorator
from tfq_qcnn.engines.vectors.axes import BATCH, PART, Axes, Pass, move

# Adding more terms than this in one go loses digits in single precision.
_LONGEST_SUM = 256


def probabilities(
    states: tf.Tensor,
    matrices: Sequence[tf.Tensor],
    passes: Sequence[Pass],
    measured: Axes,
    n_kept: int,
    custom_gradient: Decorator,
) -> tf.Tensor:
    """Probabilities `[batch, 2**len(measured)]` after all passes.

    The backward pass reuses the inputs of the last `n_kept` blocks. It recovers the others by
    undoing blocks, which keeps memory independent of depth.
    """
    first, last = passes[0], passes[-1]
    rows = _rows(states, first, matrices[0].dtype)
    if not states.dtype.is_complex:
        matrices = [matrices[0][:, : rows.shape[-1]], *matrices[1:]]

    summed = [axis for axis in last.rest if axis != BATCH and axis not in measured]
    size = 2 ** len(last.window_out)

    @custom_gradient
    def squares(rows: tf.Tensor, *matrices: tf.Tensor) -> tuple[tf.Tensor, Callable[..., list]]:
        kept = {0: rows}
        state = _product(rows, matrices[0])
        for index in range(1, len(passes)):
            state = _shaped(
                move(state, passes[index - 1].after, passes[index].before), passes[index]
            )
            if index >= len(passes) - n_kept:
                kept[index] = state
            state = _product(state, matrices[index])
        final = tf.reshape(state, [-1, 2 ** len(summed), size])

        def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
            state, gradient = final, _shaped(final * (2 * upstream), last)
            gradients: list[tf.Tensor] = []
            for index in reversed(range(len(passes))):
                one, matrix = passes[index], matrices[index]
                if index in kept:
                    state = kept[index]
                else:
                    # Without this order, all blocks could be undone, and held, at once.
                    with tf.control_dependencies([gradient, *gradients[:1]]):
                        state = _product(_shaped(state, one), matrix, transpose_b=True)
                change = tf.matmul(state, gradient, transpose_a=True)
                gradients.insert(0, tf.reshape(change, matrix.shape))
                gradient = _product(gradient, matrix, transpose_b=True)
                if index:
                    earlier = passes[index - 1]
                    gradient = _shaped(move(gradient, one.before, earlier.after), earlier)
                    if index - 1 not in kept:
                        state = move(state, one.before, earlier.after)
            return [gradient, *gradients]

        return _sum_middle(tf.square(final)), backward

    inside = [axis for axis in last.window_out if axis in measured]
    outside = [axis for axis in last.controls + last.rest if axis not in summed]
    unread = [axis for axis in last.controls if axis not in measured]
    table = tf.reduce_sum(tf.reshape(squares(rows, *matrices), [-1, size >> len(inside)]), 1)
    table = move(table, outside + inside, [*unread, BATCH, *measured])
    if unread:
        table = tf.reduce_sum(tf.reshape(table, [2 ** len(unread), -1]), 0)
    table = tf.reshape(table, [-1, 2 ** len(measured)])
    return table / tf.reduce_sum(table, 1, keepdims=True)


def _rows(states: tf.Tensor, first: Pass, dtype: tf.DType) -> tf.Tensor:
    """States as the first block's rows, scaled so that their squares stay in range."""
    parts = [tf.math.real(states), tf.math.imag(states)] if states.dtype.is_complex else [states]
    largest = [tf.maximum(tf.reduce_max(part, 1), -tf.reduce_min(part, 1)) for part in parts]
    scale = tf.stop_gradient(1 / functools.reduce(tf.maximum, largest)[:, None])
    target = [axis for axis in first.before if axis != PART]
    size = 2 ** (len(first.window_in) - 1)
    parts = [move(tf.cast(part * scale, dtype), sorted(target), target) for part in parts]
    rows = tf.concat([tf.reshape(part, [-1, size]) for part in parts], 1)
    return _shaped(rows, first, size * len(parts))


def _shaped(state: tf.Tensor, one: Pass, size: int | None = None) -> tf.Tensor:
    variants = [2 ** len(one.controls)] if one.controls else []
    return tf.reshape(state, [*variants, -1, size or 2 ** len(one.window_in)])


def _product(state: tf.Tensor, matrix: tf.Tensor, transpose_b: bool = False) -> tf.Tensor:
    matrix = tf.squeeze(matrix, 0) if state.shape.rank == 2 else matrix
    return tf.matmul(state, matrix, transpose_b=transpose_b)


def _sum_middle(values: tf.Tensor) -> tf.Tensor:
    """`[a, b, c]` to `[a, 1, c]`."""
    _, count, size = values.shape
    while count > 1:
        terms = min(count, _LONGEST_SUM)
        values = tf.reduce_sum(tf.reshape(values, [-1, terms, size]), 1, keepdims=True)
        count //= terms
    return values
