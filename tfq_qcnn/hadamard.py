"""The Walsh-Hadamard transform, for NumPy and for TensorFlow's copy of its interface."""

from typing import Any

import numpy as np
import scipy.linalg


def walsh_hadamard(values: Any, xp: Any = np) -> Any:
    """`result[b, i] = sum_j (-1)**popcount(i & j) * values[b, j]`, for shape `(batch, 2**n)`."""
    length = remaining = values.shape[1]
    while remaining > 1:
        size = min(remaining, 32)
        signs = xp.asarray(scipy.linalg.hadamard(size), values.dtype)
        values = xp.matmul(xp.reshape(values, (-1, size)), signs)
        values = xp.swapaxes(xp.reshape(values, (-1, length // size, size)), 1, 2)
        remaining //= size
    return xp.reshape(values, (-1, length))
