"""Attaches gradients of our own to TensorFlow ops."""

import contextvars
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

Backward = Callable[[tf.Tensor], Sequence[tf.Tensor | None]]
Differentiable = Callable[..., tuple[tf.Tensor, Backward]]
"""Returns its output, and a function from that output's gradient to those of its inputs."""


def with_gradient(function: Differentiable, *inputs: tf.Tensor) -> tf.Tensor:
    """`tf.custom_gradient(function)(*inputs)`, for graphs that are freed with their model.

    TensorFlow keeps for ever whatever such a function returns, and through it the whole graph,
    which is megabytes for every model. So it gets a list that is emptied, and a weak reference.
    """
    outputs: list[Any] = []

    def traced(*inputs: tf.Tensor) -> tuple[list[Any], Backward]:
        output, own = function(*inputs)
        # It is traced later, but for the same device.
        backward = functools.partial(_within, contextvars.copy_context(), own)
        outputs.append(output)
        if tf.executing_eagerly():
            return outputs, _through(lambda: backward)
        output.op.backward = backward
        return outputs, _through(weakref.ref(backward))

    (output,) = tf.custom_gradient(traced)(*inputs)
    outputs[0] = None
    return output


def _within(context: contextvars.Context, backward: Backward, upstream: tf.Tensor) -> Any:
    return context.copy().run(backward, upstream)


def _through(reference: Callable[[], Any]) -> Backward:
    return lambda upstream: reference()(upstream)


def automatic(function: Callable[..., tf.Tensor]) -> Differentiable:
    """TensorFlow's own gradient, by running `function` again. A graph drops what is not needed."""

    def run(*inputs: tf.Tensor) -> tuple[tf.Tensor, Backward]:
        def backward(upstream: tf.Tensor) -> Sequence[tf.Tensor]:
            # A loop's gradient is another graph, in which a tape sees only that graph's tensors.
            own = [tf.identity(tensor) for tensor in inputs]
            with tf.GradientTape() as tape:
                tape.watch(own)
                output = function(*own)
            return tape.gradient(output, own, upstream, "zero")

        return function(*inputs), backward

    return run
