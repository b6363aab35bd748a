"""Feeds arrays to Keras through `tf.data`, at a tenth of Keras's own cost for each epoch."""

from typing import Any

import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_qcnn.checks import check_count, shape_error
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
    data = one_epoch(arrays, batch_size, seed)
    # Keras rebuilds its iterator after every epoch, unless the data set has no end.
    return {"x": data.repeat(), "steps_per_epoch": len(data), "shuffle": False}


def one_epoch(arrays: tuple[Any, ...], batch_size: int | None, seed: int | None) -> tf.data.Dataset:
    """The batches of one pass over `arrays`, shuffled unless `seed` is `None`."""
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
    if batch_size is None or batch_size >= count:
        return tf.data.Dataset.from_tensors(tensors).with_options(options)
    order = tf.data.Dataset.range(count)
    if seed is not None:
        order = order.shuffle(count, seed=seed)
    # Where the batches are equal, saying so lets the engine plan for their size.
    rows = order.batch(batch_size, drop_remainder=count % batch_size == 0)
    gather = plain_python(lambda rows: tuple(tf.gather(tensor, rows) for tensor in tensors))
    return rows.map(gather).with_options(options)
