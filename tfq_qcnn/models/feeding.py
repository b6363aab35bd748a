"""Feeds arrays to Keras through `tf.data`, at a tenth of Keras's own cost for each epoch."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_qcnn.checks import Array, check_count, refuse_rows, shape_error
from tfq_qcnn.datasets.labels import read_labels
from tfq_qcnn.layers.base import Config, plain_python

Several: TypeAlias = Sequence[Array] | Mapping[str, Array]
Tensors: TypeAlias = tf.Tensor | tuple[tf.Tensor, ...] | dict[str, tf.Tensor]

# Soft labels that were rounded to two digits still add up to 1 within this.
_ROUNDED_SUM = 0.05


def batches(
    *arrays: ArrayLike | Several, batch_size: int | None = None, seed: int | None = 0
) -> Config:
    """Feeds arrays to any Keras model through `tf.data`: `model.fit(**batches(x, y), epochs=300)`.

    That saves Keras 3 from building an iterator in every epoch, which can outlast the steps.

    Args:
        arrays: The inputs, the labels and, if wanted, sample weights, each with a row an example.
            For a model with several inputs or outputs, they are a tuple or a dictionary of arrays.
        batch_size: By default, all examples form one batch.
        seed: Fixes the order of the examples, which is new in every epoch. `None` keeps theirs.

    Returns:
        The arguments `x`, `steps_per_epoch` and `shuffle` of `fit`.

    Raises:
        ValueError: If the arrays are empty, or differ in length.
    """
    fed = endless(arrays, batch_size, seed)
    # A classifier takes these in place of the data set, so that it can check and remember them.
    fed["x"].made_from = Arrays(arrays, batch_size, seed)
    return fed


class Arrays(NamedTuple):
    """The arguments of `batches`."""

    arrays: tuple[ArrayLike | Several, ...]
    batch_size: int | None
    seed: int | None


def endless(
    arrays: tuple[ArrayLike | Several, ...],
    batch_size: int | None,
    seed: int | None,
    forms: Array | None = None,
) -> Config:
    """Keras's arguments for endless batches. `forms` are the inputs that examples take in turn."""
    count, data = _steps(arrays, batch_size, seed, forms)
    # Keras rebuilds its iterator after every epoch, unless the data set has no end.
    # Dataset.counter would leave a graph behind at every call.
    steps = tf.data.Dataset.range(2**62).repeat()
    return {"x": data(steps), "steps_per_epoch": count, "shuffle": False}


def one_epoch(
    arrays: tuple[ArrayLike | Several, ...],
    batch_size: int | None,
    seed: int | None,
    forms: Array | None = None,
) -> tf.data.Dataset:
    """The batches of one pass over `arrays`, in a new order each time unless `seed` is `None`."""
    count, data = _steps(arrays, batch_size, seed, forms)
    if seed is None and forms is None:
        return data(tf.data.Dataset.range(count))
    epochs = tf.data.Dataset.random(seed or 0, rerandomize_each_iteration=True).take(1)
    steps = epochs.flat_map(
        plain_python(lambda e: tf.data.Dataset.range(e * count, (e + 1) * count))
    )
    return data(steps.apply(tf.data.experimental.assert_cardinality(count)))


def with_inputs(batches: tf.data.Dataset, inputs: object) -> tf.data.Dataset:
    """`batches` that are all alike, with these `inputs` in place of their own."""
    _, *others = next(iter(batches))
    whole = tf.data.Dataset.from_tensors((inputs, *others)).with_options(batches.options())
    return whole.repeat(batches.cardinality())


def _steps(
    arrays: tuple[ArrayLike | Several, ...],
    batch_size: int | None,
    seed: int | None,
    forms: Array | None,
) -> tuple[int, Callable[[tf.data.Dataset], tf.data.Dataset]]:
    """The steps in an epoch, and a function from the numbers of steps to their batches."""
    inputs, *others = map(_as_tensors, arrays)
    tensors = inputs, *others
    first, *further = tf.nest.flatten(tensors)
    count = len(first if forms is None else forms)
    check_count("the number of examples", count)
    for tensor in further:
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
    n_steps = math.ceil(count / size)

    if n_steps == 1 and forms is None:
        whole = tf.data.Dataset.from_tensors(tensors).with_options(options)
        return 1, lambda steps: whole.repeat(steps.cardinality())

    def batch(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
        rows = step % n_steps * size + tf.range(size, dtype=tf.int64)
        # Where the batches are equal, their known size lets the engine plan for it.
        rows = rows[rows < count] if count % size else rows
        if seed is not None and n_steps > 1:
            # An order without any state is the same under every distribution strategy.
            key = tf.stack([tf.constant(seed, tf.int64), step // n_steps])
            shuffled = tf.random.experimental.index_shuffle(
                rows, key, tf.constant(count - 1, tf.int64)
            )
            rows = tf.ensure_shape(shuffled, rows.shape)
        shown = rows
        if forms is not None:
            epoch, n_forms = step // n_steps, forms.shape[1]
            shown = tf.gather(forms.ravel(), n_forms * rows + (epoch + rows) % n_forms)
        return _gathered(inputs, shown), *(_gathered(other, rows) for other in others)

    return n_steps, lambda steps: steps.map(plain_python(batch)).with_options(options)


def _as_tensors(arrays: ArrayLike | Several) -> Tensors:
    """One tensor, or one for each input or output of a model that has several."""
    if isinstance(arrays, Mapping):
        return {name: tf.convert_to_tensor(array) for name, array in arrays.items()}
    if isinstance(arrays, tuple) and all(getattr(array, "ndim", 0) for array in arrays):
        return tuple(map(tf.convert_to_tensor, arrays))
    if isinstance(arrays, list) and len({getattr(array, "shape", ()) for array in arrays}) > 1:
        # Keras takes a list for several inputs. One of equal shapes is the rows of one input.
        return tuple(map(tf.convert_to_tensor, arrays))
    return tf.convert_to_tensor(arrays)


def _gathered(tensors: Tensors, rows: tf.Tensor) -> Tensors:
    return tf.nest.map_structure(lambda tensor: tf.gather(tensor, rows), tensors)


def has_equal_batches(batches: object) -> bool:
    """Whether this is an iterator of `tf.data` on one device, whose shapes are all known."""
    if not isinstance(batches, tf.data.Iterator):
        return False
    return all(spec.shape.is_fully_defined() for spec in tf.nest.flatten(batches.element_spec))


def is_in_memory(x: object) -> bool:
    """Whether `x` is examples themselves, and not a data set or a generator of them."""
    return hasattr(x, "__array__") or isinstance(x, (list, tuple))


def class_labels(
    y: ArrayLike, count: int, classes: Sequence[str], width: int
) -> tuple[Array, Array]:
    """Labels as rows if they came so, or else as integers, and the class of each, or -1."""
    if np.shape(y)[1:] not in ((len(classes),), (width,)):
        indices = np.asarray(read_labels(y, count, classes))
        return indices, indices
    rows = np.pad(np.asarray(y, np.float32), [(0, 0), (0, width - np.shape(y)[1])])
    if len(rows) != count:
        raise shape_error("labels", f"({count}, {width})", rows.shape, "Pass one for each state.")
    is_distribution = (rows >= 0).all(axis=1) & (abs(rows.sum(axis=1) - 1) < _ROUNDED_SUM)
    refuse_rows(~is_distribution, "Expected one-hot or soft labels, but row {} is neither.")
    return rows, rows.argmax(axis=1)
