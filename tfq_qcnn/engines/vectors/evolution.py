"""Applies the blocks to a batch of states, and differentiates that by the adjoint method."""

import itertools
from collections.abc import Sequence

import tensorflow as tf

from tfq_qcnn.engines.gradients import Backward, automatic
from tfq_qcnn.engines.vectors.axes import Axes
from tfq_qcnn.engines.vectors.layouts import BatchFirst


def _forward(
    layout: BatchFirst, state: tf.Tensor, matrices: Sequence[tf.Tensor]
) -> tuple[list[tf.Tensor], tf.Tensor]:
    """What goes into each block, and what comes out of the last."""
    inputs = [state]
    for (done, one), matrix in zip(itertools.pairwise(layout.passes), matrices):
        source, target = layout.axes(done, done.window_out), layout.axes(one, one.window_in)
        state = layout.moved(layout.applied(matrix, inputs[-1]), source, target)
        inputs.append(layout.shaped(state, one))
    return inputs, layout.applied(matrices[-1], inputs[-1])


def _for(states: tf.Tensor, matrices: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Real states need only the rows of the first matrix that meet a real part."""
    return [
        matrices[0] if states.dtype.is_complex else tf.split(matrices[0], 2, -2)[0],
        *matrices[1:],
    ]


def amplitudes(
    layout: BatchFirst, order: Axes, states: tf.Tensor, *matrices: tf.Tensor
) -> tf.Tensor:
    """The final states, flattened in an `order` of all axes. TensorFlow differentiates this."""
    last, rows = layout.passes[-1], layout.loaded(states, matrices[0].dtype)
    final = _forward(layout, rows, _for(states, matrices))[1]
    return layout.moved(final, layout.axes(last, last.window_out), order)


def probabilities(
    layout: BatchFirst, n_kept: int, states: tf.Tensor, *matrices: tf.Tensor
) -> tuple[tf.Tensor, Backward]:
    """Unnormalised probabilities `[batch, 2**len(measured)]` after all passes, and their gradient.

    The backward pass reuses the inputs of the first block and the last `n_kept`. It recovers the
    others by undoing blocks, which keeps memory independent of depth.
    """
    passes, blocks = layout.passes, _for(states, matrices)
    rows, unload = automatic(lambda states: layout.loaded(states, matrices[0].dtype))(states)
    inputs, final = _forward(layout, rows, blocks)
    kept = {i: state for i, state in enumerate(inputs) if not 0 < i < len(passes) - n_kept}
    final = layout.folded(final)
    table, spread = automatic(layout.table)(layout.summed(tf.square(final)))

    def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
        state, gradient = final, final * spread(2 * upstream)[0]
        gradients: list[tf.Tensor] = []
        for index in reversed(range(len(passes))):
            one, matrix = passes[index], blocks[index]
            gradient = layout.shaped(gradient, one)
            if index in kept:
                state = kept[index]
            else:
                # Without this order, all blocks could be undone, and held, at once.
                with tf.control_dependencies([gradient, *gradients[:1]]):
                    state = layout.applied(matrix, layout.shaped(state, one), undo=True)
            gradients.insert(0, layout.outer(state, gradient))
            gradient = layout.applied(matrix, gradient, undo=True)
            if index:
                earlier = passes[index - 1]
                back = layout.axes(one, one.window_in), layout.axes(earlier, earlier.window_out)
                gradient = layout.moved(gradient, *back)
                state = state if index - 1 in kept else layout.moved(state, *back)
        if not states.dtype.is_complex:
            gradients[0] = tf.concat([gradients[0], tf.zeros_like(gradients[0])], -2)
        return [*unload(gradient), *gradients]

    return table, backward
