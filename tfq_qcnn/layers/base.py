"""What our Keras layers have in common."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

IS_KERAS_3 = hasattr(tf.keras, "ops")


def register(kind: type) -> Any:
    """Lets Keras load this class by its name."""
    is_ours = kind.__module__.startswith("tfq_qcnn.")
    return tf.keras.utils.register_keras_serializable("tfq_qcnn" if is_ours else "Custom")(kind)


def plain_python(function: Callable[..., Any]) -> Any:
    """Spares AutoGraph a second of searching our code for control flow on tensors."""
    wrapper = tf.autograph.experimental.do_not_convert(function)
    # tf-keras reads the signature to decide which arguments to pass.
    wrapper.__signature__ = inspect.signature(function)
    return wrapper


class Layer(tf.keras.layers.Layer):
    """Computes in float32 or float64, even under a mixed-precision policy, and casts no input.

    A subclass loads in any process that has defined it.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        register(cls)

    def __init__(self, *, dtype: Any = None, **kwargs: Any) -> None:
        name = tf.as_dtype(getattr(dtype, "name", dtype) or tf.keras.backend.floatx()).name
        if name not in ("float32", "float64"):
            raise ValueError(f"Expected dtype 'float32' or 'float64', but got {name!r}.")
        super().__init__(dtype=self._input_type(name), **{**kwargs, "autocast": False})
        self._precision = name

    @staticmethod
    def _input_type(precision: str) -> str:
        """What a `Sequential` model without an `Input` casts its data to."""
        return precision

    @property
    def dtype(self) -> str:
        return self._precision

    def add_weight(self, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        return super().add_weight(*args, dtype=dtype or self.dtype, **kwargs)

    def get_config(self) -> dict[str, Any]:
        """Plain data, which means the same to Keras 3 and to tf-keras."""
        return {"name": self.name, "trainable": self.trainable, "dtype": self.dtype}


def uncast(inputs: Any) -> tf.Tensor:
    """The inputs as they were before Keras cast them to the type of a model's `Input`."""
    inputs = tf.convert_to_tensor(inputs)
    is_cast = tf.is_symbolic_tensor(inputs) and inputs.op.type == "Cast"
    return inputs.op.inputs[0] if is_cast else inputs


def seeded(initializer: Any, seed: int | None) -> Any:
    """The Keras initialiser, given `seed` if it takes one and has none."""
    initializer = tf.keras.initializers.get(initializer)
    config = initializer.get_config() if hasattr(initializer, "get_config") else {}
    if seed is None or config.get("seed", 0) is not None:
        return initializer
    return type(initializer).from_config({**config, "seed": int(seed)})
