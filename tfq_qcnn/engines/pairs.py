"""Views complex numbers as pairs of real ones, and back.

Both are the same bytes, so on a CPU that costs nothing. XLA has no such view, but there the copy
fuses with its neighbours.
"""

import tensorflow as tf
from tensorflow.python.saved_model.save_context import in_save_context

from tfq_qcnn.engines.devices import is_accelerated, is_exporting
from tfq_qcnn.engines.gradients import with_gradient

_COMPLEX = {tf.float32: tf.complex64, tf.float64: tf.complex128}


def as_pairs(numbers: tf.Tensor) -> tf.Tensor:
    """`[..., 2]`: the real and the imaginary part of each complex number."""
    if _is_for_xla():
        return tf.stack([tf.math.real(numbers), tf.math.imag(numbers)], -1)
    return _viewed(numbers, numbers.dtype.real_dtype)


def from_pairs(pairs: tf.Tensor) -> tf.Tensor:
    """The complex numbers whose real and imaginary parts are `pairs` `[..., 2]`."""
    if _is_for_xla():
        return tf.complex(*tf.unstack(pairs, 2, -1))
    return _viewed(pairs, _COMPLEX[pairs.dtype])


def _is_for_xla() -> bool:
    """Whether XLA may get what is being traced. An export has a branch of its own for that."""
    is_compiled = is_accelerated() or tf.__internal__.get_enclosing_xla_context() is not None

    return is_compiled or (in_save_context() and not is_exporting())


def _viewed(tensor: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """`tf.bitcast`, with the gradient that it lacks. An exported model only predicts."""
    if is_exporting():
        return tf.bitcast(tensor, dtype)
    back = from_pairs if tensor.dtype.is_complex else as_pairs
    return with_gradient(lambda x: (tf.bitcast(x, dtype), lambda g: [back(g)]), tensor)
