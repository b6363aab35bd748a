"""Reads labels, whether they are integers, one-hot rows or names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfq_qcnn.checks import shape_error, suggestion


def _flat(labels: ArrayLike) -> NDArray[Any]:
    array = np.asarray(labels)
    if array.dtype == object:
        array = np.array(array.tolist())
    if array.dtype.kind == "S":
        array = np.char.decode(array)
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def class_names(labels: ArrayLike) -> tuple[str, ...]:
    """The classes that `labels` imply: their names in order, or the numbers up to the largest."""
    array = _flat(labels)
    if array.dtype.kind == "U":
        return tuple(np.unique(array).tolist())
    if array.ndim == 2:
        return tuple(map(str, range(array.shape[1])))
    # No sensible data set has more classes than examples, so a larger label is refused later.
    largest = np.nan_to_num(array.astype(float)).max(initial=0).clip(max=max(len(array), 1024))
    return tuple(map(str, range(int(largest) + 1)))


def label_indices(labels: ArrayLike, classes: Sequence[str], count: int) -> NDArray[np.int64]:
    """Each label's place in `classes`, for `count` labels."""
    array = _flat(labels)
    if array.shape not in ((count,), (count, len(classes))):
        expected = f"({count},), or ({count}, {len(classes)}) if one-hot"
        raise shape_error("labels", expected, array.shape, "Pass one label for each state.")
    if array.dtype.kind == "U":
        names, inverse = np.unique(array, return_inverse=True)
        for name in set(names.tolist()) - set(classes):
            raise ValueError(
                f"Expected labels among the classes, but got {name!r}. {suggestion(name, classes)}"
            )
        return np.array([classes.index(name) for name in names], np.int64)[inverse]
    if array.ndim == 2:
        for row in np.flatnonzero(~np.isin(array, (0, 1)).all(axis=1) | (array.sum(axis=1) != 1)):
            raise ValueError(f"Expected one-hot labels, but row {row} is {array[row].tolist()}.")
        return array.argmax(axis=1)
    for row in np.flatnonzero(~np.isin(array, np.arange(len(classes)))):
        raise ValueError(
            f"Expected labels from 0 to {len(classes) - 1} for {len(classes)} classes, but label "
            f"{row} is {array[row]}. Number the classes from 0, or ask for more."
        )
    return array.astype(np.int64)
