"""Feeds arrays to Keras through `tf.data`, at a tenth of Keras's own cost for each epoch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_qcnn.checks import Array, check_count, refuse_rows, shape_error
from tfq_qcnn.datasets.labels import UNKNOWN, read_labels
from tfq_qcnn.layers.base import plain_python


def batches(
    *arrays: ArrayLike, batch_size: int | None = None, seed: int | None = 0
) -> dict[str, Any]:
    """Arguments for any Keras model's `fit`: `model.fit(**batches(states, labels), epochs=300)`.

    Args:
        arrays: The inputs, the labels and, if wanted, sample weights.
        batch_size: By default, all examples form one batch.
        seed: Fixes the order of the examples, which is new in every epoch. `None` keeps theirs.
    """
    count, data = _steps(arrays, batch_size, seed)
    # Keras rebuilds its iterator after every epoch, unless the data set has no end.
    # Dataset.counter would leave a graph behind at every call.
    endless = tf.data.Dataset.range(2**62).repeat()
    return {"x": data(endless), "steps_per_epoch": count, "shuffle": False}


def one_epoch(arrays: tuple[Any, ...], batch_size: int | None, seed: int | None) -> tf.data.Dataset:
    """The batches of one pass over `arrays`, in a new order each time unless `seed` is `None`."""
    count, data = _steps(arrays, batch_size, seed)
    if seed is None:
        return data(tf.data.Dataset.range(count))
    epochs = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1)
    steps = epochs.flat_map(
        plain_python(lambda e: tf.data.Dataset.range(e * count, (e + 1) * count))
    )
    return data(steps.apply(tf.data.experimental.assert_cardinality(count)))


def _steps(arrays: tuple[Any, ...], batch_size: int | None, seed: int | None) -> tuple[int, Any]:
    """The steps in an epoch, and a function from the numbers of steps to their batches."""
    tensors = tuple(map(tf.convert_to_tensor, arrays))
    count = len(tensors[0])
    check_count("the number of examples", count)
    for tensor in tensors:
        if len(tensor) != count:
            raise shape_error(
                "an array", f"({count}, ...)", tensor.shape, "Pass one row for each state."
            )
    if batch_size is not None:
        check_count("batch_size", batch_size)
    # The autotuner has nothing to tune here, and can take seconds to stop at the end of a fit.
    options = tf.data.Options()
    options.autotune.enabled = False
    size = min(batch_size or count, count)
    n_steps = -(-count // size)

    if n_steps == 1:
        whole = tf.data.Dataset.from_tensors(tensors).with_options(options)
        return 1, lambda steps: whole.repeat(steps.cardinality())

    def batch(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
        rows = step % n_steps * size + tf.range(size, dtype=tf.int64)
        # Where the batches are equal, their known size lets the engine plan for it.
        rows = rows[rows < count] if count % size else rows
        if seed is not None:
            # An order without any state is the same under every distribution strategy.
            key = tf.stack([tf.constant(seed, tf.int64), step // n_steps])
            shuffled = tf.random.experimental.index_shuffle(
                rows, key, tf.constant(count - 1, tf.int64)
            )
            rows = tf.ensure_shape(shuffled, rows.shape)
        return tuple(tf.gather(tensor, rows) for tensor in tensors)

    return n_steps, lambda steps: steps.map(plain_python(batch)).with_options(options)


def is_in_memory(x: Any) -> bool:
    """Whether `x` is examples themselves, and not a data set or a generator of them."""
    return hasattr(x, "__array__") or isinstance(x, (list, tuple))


def for_loss(
    loss: Any, y: Any, count: int, classes: Sequence[str], width: int
) -> tuple[Array, Array]:
    """Labels as integers or rows, and a mask of those that are known.

    Keras's own losses get the form that they need. Any other gets the form that was passed.
    """
    are_rows = np.shape(y)[1:] in ((len(classes),), (width,))
    loss = tf.keras.losses.get(loss) if isinstance(loss, str) else loss
    function = getattr(loss, "fn", loss)
    wants_rows = are_rows
    if getattr(function, "__module__", "").startswith(("keras.", "tf_keras.")):
        wants_rows = function is not tf.keras.losses.sparse_categorical_crossentropy
    if are_rows and wants_rows:
        rows = np.pad(np.asarray(y, np.float32), [(0, 0), (0, width - np.shape(y)[1])])
        refuse_rows(~np.isfinite(rows).all(axis=1), "Expected finite labels, but row {} is not.")
        return rows, np.ones(count, bool)
    indices = np.asarray(
        read_labels(np.asarray(y)[:, : len(classes)] if are_rows else y, count, classes)
    )
    return np.eye(width, dtype=np.float32)[indices] if wants_rows else indices, indices != UNKNOWN
