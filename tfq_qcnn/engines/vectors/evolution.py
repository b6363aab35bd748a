"""Applies the blocks to a batch of states, and differentiates that by the adjoint method."""

import functools
from collections.abc import Sequence

import tensorflow as tf

from tfq_qcnn.engines.gradients import Backward, automatic
from tfq_qcnn.engines.vectors.axes import BATCH, PART, Axes, Pass, move

# Adding more terms than this in one go loses digits in single precision.
_LONGEST_SUM = 256


def probabilities(
    passes: Sequence[Pass], measured: Axes, n_kept: int, states: tf.Tensor, *matrices: tf.Tensor
) -> tuple[tf.Tensor, Backward]:
    """Unnormalised probabilities `[batch, 2**len(measured)]` after all passes, and their gradient.

    The backward pass reuses the inputs of the last `n_kept` blocks. It recovers the others by
    undoing blocks, which keeps memory independent of depth.
    """
    last, dtype = passes[-1], matrices[0].dtype
    rows, unload = automatic(lambda states: _rows(states, passes[0], dtype))(states)
    # Real states need only the rows of the first matrix that meet a real part.
    blocks = [matrices[0][:, : rows.shape[-1]], *matrices[1:]]
    kept, state = {0: rows}, _product(rows, blocks[0])
    for index in range(1, len(passes)):
        state = _shaped(move(state, passes[index - 1].after, passes[index].before), passes[index])
        if index >= len(passes) - n_kept:
            kept[index] = state
        state = _product(state, blocks[index])
    summed = [axis for axis in last.rest if axis != BATCH and axis not in measured]
    final = tf.reshape(state, [-1, 2 ** len(summed), 2 ** len(last.window_out)])
    table, spread = automatic(lambda sums: _table(sums, last, measured))(
        _sum_middle(tf.square(final))
    )

    def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
        state, gradient = final, _shaped(final * spread(2 * upstream)[0], last)
        gradients: list[tf.Tensor] = []
        for index in reversed(range(len(passes))):
            one, matrix = passes[index], blocks[index]
            if index in kept:
                state = kept[index]
            else:
                # Without this order, all blocks could be undone, and held, at once.
                with tf.control_dependencies([gradient, *gradients[:1]]):
                    state = _product(_shaped(state, one), matrix, transpose_b=True)
            gradients.insert(0, tf.reshape(tf.matmul(state, gradient, True), matrix.shape))
            gradient = _product(gradient, matrix, transpose_b=True)
            if index:
                earlier = passes[index - 1]
                gradient = _shaped(move(gradient, one.before, earlier.after), earlier)
                if index - 1 not in kept:
                    state = move(state, one.before, earlier.after)
        if not states.dtype.is_complex:
            gradients[0] = tf.concat([gradients[0], tf.zeros_like(gradients[0])], 1)
        return [*unload(gradient), *gradients]

    return table, backward


def _table(sums: tf.Tensor, last: Pass, measured: Axes) -> tf.Tensor:
    """Sums out the unread qubits of the last window and controls, and orders the rest."""
    inside = [axis for axis in last.window_out if axis in measured]
    outside = last.controls + [axis for axis in last.rest if axis == BATCH or axis in measured]
    unread = [axis for axis in last.controls if axis not in measured]
    table = tf.reduce_sum(tf.reshape(sums, [-1, sums.shape[2] >> len(inside)]), 1)
    table = move(table, outside + inside, [*unread, BATCH, *measured])
    if unread:
        table = tf.reduce_sum(tf.reshape(table, [2 ** len(unread), -1]), 0)
    return tf.reshape(table, [-1, 2 ** len(measured)])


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
