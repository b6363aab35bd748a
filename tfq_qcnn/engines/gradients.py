"""Attaches gradients of our own to TensorFlow ops."""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.ops import gradient_registry

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
"""`custom_gradient`, or `forward_only` where no gradient is needed."""

_MARK = "_gradient_op_type"


def custom_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    """`tf.custom_gradient`, for graphs that are freed with their model."""

    def call(*arguments: tf.Tensor) -> Any:
        result = tf.custom_gradient(function)(*arguments)
        release_graph()
        return result

    return call


def release_graph() -> None:
    """Hands the custom gradients of the graph that is being traced over to their ops.

    TensorFlow keeps each one, and with it the whole graph, in a registry for ever. That is
    megabytes for every model.
    """
    for op in _ops_with_gradients():
        entry = gradient_registry._registry[op.get_attr(_MARK).decode()]
        if not isinstance(entry["type"], functools.partial):
            op.own_gradient = entry["type"]
            entry["type"] = functools.partial(_call, weakref.ref(op.own_gradient))


def forget_gradients() -> None:
    """Drops the used gradients of the graph that is being traced.

    A SavedModel cannot store those inside another gradient, and would warn of them when loaded.
    """
    for op in _ops_with_gradients():
        op._clear_attr(_MARK)


def _ops_with_gradients() -> list[tf.Operation]:
    ops = tf.compat.v1.get_default_graph().get_operations() if tf.inside_function() else ()
    return [op for op in ops if op.type == "IdentityN" and _MARK in op.node_def.attr]


def _call(reference: Callable[[], Any], *arguments: Any) -> Any:
    return reference()(*arguments)


def forward_only(function: Callable[..., Any]) -> Callable[..., Any]:
    """Drops the gradient. A SavedModel tries to store each one, and fails on one inside a loop."""
    return lambda *arguments: function(*arguments)[0]
