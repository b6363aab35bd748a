"""What our Keras layers have in common."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

register = tf.keras.utils.register_keras_serializable("tfq_qcnn")


def plain_python(function: Callable[..., Any]) -> Any:
    """Spares AutoGraph a second of searching our code for control flow on tensors."""
    wrapper = tf.autograph.experimental.do_not_convert(function)
    # tf-keras reads the signature to decide which arguments to pass.
    wrapper.__signature__ = inspect.signature(function)
    return wrapper


class Layer(tf.keras.layers.Layer):
    """Computes in float32 or float64, even under a mixed-precision policy, and casts no input."""

    def __init__(self, *, dtype: Any = None, **kwargs: Any) -> None:
        name = tf.as_dtype(getattr(dtype, "name", dtype) or tf.keras.backend.floatx()).name
        if name not in ("float32", "float64"):
            raise ValueError(f"Expected dtype 'float32' or 'float64', but got {name!r}.")
        super().__init__(dtype=name, **{**kwargs, "autocast": False})

    def get_config(self) -> dict[str, Any]:
        """Plain data, which means the same to Keras 3 and to tf-keras."""
        return {"name": self.name, "trainable": self.trainable, "dtype": self.dtype}


def seeded(initializer: Any, seed: int | None) -> Any:
    """The Keras initialiser, given `seed` if it takes one and has none."""
    initializer = tf.keras.initializers.get(initializer)
    config = initializer.get_config() if hasattr(initializer, "get_config") else {}
    if seed is None or config.get("seed", 0) is not None:
        return initializer
    return type(initializer).from_config({**config, "seed": int(seed)})
