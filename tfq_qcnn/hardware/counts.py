"""Measured counts, which are the same table as the layer's: get them, read them, use them."""

import re
from pathlib import Path
from typing import Any

import cirq
import numpy as np
import pydantic
import tensorflow as tf
from numpy.typing import ArrayLike, NDArray

from tfq_qcnn.checks import shape_error
from tfq_qcnn.io import PathLike, read_text
from tfq_qcnn.io.tables import read_sheet
from tfq_qcnn.labels import label_indices
from tfq_qcnn.layers import PlainHead
from tfq_qcnn.models import Classifier, batches, rebuild

Counts = NDArray[np.int64]


def measure(model: Classifier, inputs: Any, sampler: cirq.Sampler, *, shots: int) -> Counts:
    """Counts `(batch, channel, outcome)` of the model's circuit after each state or circuit.

    Any noise that the model simulates is left out, since the sampler brings its own.
    """
    quantum = rebuild(model, backend=sampler, shots=shots, noise=None, readout_error=0).quantum
    inputs = quantum.checked_input(inputs)
    quantum.announce(predicted=len(inputs))
    return np.rint(quantum(inputs).numpy().astype(float) * shots).astype(np.int64)


def predict_from_counts(model: Classifier, counts: ArrayLike) -> NDArray[Any]:
    """Class probabilities from counts of shape `(batch, channel, outcome)`."""
    tables, totals = _frequencies(model, counts)
    head, probabilities = model.head, np.empty((len(tables), len(model.classes)), np.float32)
    for total in np.unique(totals):
        copy = type(head).from_config({**head.get_config(), "shots": total})
        copy.build(tables.shape)
        copy.set_weights(head.get_weights())
        probabilities[totals == total] = copy(tables[totals == total])
    return probabilities


def refit_head(
    model: Classifier,
    counts: ArrayLike,
    labels: ArrayLike,
    *,
    epochs: int = 300,
    learning_rate: float = 0.1,
) -> Classifier:
    """A copy of `model` whose head is trained further on measured counts. No circuit is run.

    The plain head has no weights, and stays as it is.
    """
    tables, totals = _frequencies(model, counts)
    indices = label_indices(labels, model.classes, len(tables))
    refitted = rebuild(model, shots=int(np.median(totals)))
    if not isinstance(model.head, PlainHead):
        alone = tf.keras.Sequential([tf.keras.Input(tables.shape[1:]), refitted.head])
        alone.compile(tf.keras.optimizers.Adam(learning_rate), "sparse_categorical_crossentropy")
        alone.fit(**batches(tables, indices), epochs=epochs, verbose=0)
    return refitted


def _frequencies(model: Classifier, counts: ArrayLike) -> tuple[NDArray[np.float32], Counts]:
    array, shape = np.asarray(counts), _table_shape(model)
    if array.shape[1:] != shape:
        raise shape_error(
            "counts",
            f"(batch, {shape[0]}, {shape[1]})",
            array.shape,
            "Pass a table for each input.",
        )
    whole = (np.isfinite(array) & (array >= 0) & (array == np.rint(array))).all(axis=(1, 2))
    for row in np.flatnonzero(~whole | ~array.any(axis=(1, 2))):
        raise ValueError(
            f"Expected whole, non-negative counts and at least one shot, but input {row} has not."
        )
    totals = array.sum(axis=(1, 2)).astype(np.int64)
    return (array / totals[:, None, None]).astype(np.float32), totals


def _table_shape(model: Classifier) -> tuple[int, int]:
    return 2 ** len(model.quantum.attention_qubits), 2 ** len(model.quantum.target_qubits)


def read_counts(path: PathLike, model: Classifier) -> tuple[list[str], Counts]:
    """The inputs' names, and their counts `(batch, channel, outcome)`.

    The file is CSV with the columns `input`, `bits` and `count`, or a `.json` list with one
    `{bits: count}` for each input. Bits list the attention qubits, then the target qubits.
    """
    shape = _table_shape(model)
    width = (shape[0] * shape[1]).bit_length() - 1
    if Path(path).suffix.lower() == ".json":
        try:
            loaded = pydantic.TypeAdapter(list[dict[str, int]]).validate_json(read_text(path))
        except pydantic.ValidationError as error:
            reason = error.errors()[0]["msg"]
            raise ValueError(
                f'Expected a list such as [{{"010": 5}}] in {path}. {reason}.'
            ) from None
        names = [str(index) for index in range(len(loaded))]
        entries = [(name, *entry) for name, one in zip(names, loaded) for entry in one.items()]
    else:
        table = read_sheet(path)
        # A spreadsheet drops leading zeros.
        bits = [text.zfill(width) for text in table.text("bits")]
        entries = list(zip(table.text("input"), bits, table.numbers(["count"])[:, 0]))
        names = list(dict.fromkeys(table.text("input")))
    counts = {name: np.zeros(2**width, np.int64) for name in names}
    for name, text, count in entries:
        if not re.fullmatch(f"[01]{{{width}}}", text) or count < 0 or count != int(count):
            raise ValueError(
                f"Expected {width} bits and a whole, non-negative count in {path}, but input "
                f"{name} has {text!r} with {count}."
            )
        counts[name][int(text, 2)] += int(count)
    return names, np.array(list(counts.values())).reshape(-1, *shape)
