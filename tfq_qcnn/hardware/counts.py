"""Measured counts, which are the same table as the layer's: get them, read them, use them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cirq
import numpy as np
import pydantic
import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_qcnn.checks import Array, check_choice, check_count, refuse_rows, shape_error
from tfq_qcnn.datasets.labels import UNKNOWN, read_labels
from tfq_qcnn.datasets.states import QUBIT_ORDERS
from tfq_qcnn.io import PathLike, read_text
from tfq_qcnn.io.tables import read_sheet
from tfq_qcnn.layers import Head
from tfq_qcnn.models import Classifier, batches, rebuild
from tfq_qcnn.phases.familiarity import Memory, kept_rows, of_tables

_FIRST_ROUND = 4


def measure(
    model: Classifier,
    inputs: Any,
    sampler: cirq.Sampler | None = None,
    *,
    shots: int,
    confidence: float | None = None,
) -> Array:
    """Counts `(batch, channel, outcome)` of the model's circuit after each state or circuit.

    The counts are those that came back. An input whose job failed has none, and is named in a
    warning.

    Args:
        model: A classifier.
        inputs: States or circuits.
        sampler: What runs the circuits, with its own noise in place of the model's. Without one,
            shots are drawn from the model's own simulation, by its seed.
        shots: How many each input gets at most.
        confidence: Stops measuring an input once a class is this probable.
    """
    quantum, random = model.quantum, np.random.default_rng(model.quantum.seed)
    if sampler is None:
        tables = rebuild(model, shots=None).tables(inputs).astype(float)
        chances = tables.reshape(len(tables), -1) / tables.sum(axis=(1, 2))[:, None]
        count = len(chances)

        def draw(rows: Array, shots: int) -> Array:
            return random.multinomial(shots, chances[rows])

    else:
        quantum = quantum.changed(backend=sampler, shots=shots, noise=None, readout_error=0)
        inputs = quantum.checked_input(inputs)
        engine: Any = quantum.engine(None)
        quantum.announce(predicted=(count := len(inputs)))

        def draw(rows: Array, shots: int) -> Array:
            return engine.counts(inputs[rows], tf.convert_to_tensor(quantum.parameters), shots)

    return until_sure(model, draw, count, shots, confidence)


def until_sure(
    model: Classifier,
    draw: Callable[[Array, int], Array],
    count: int,
    shots: int,
    confidence: float | None,
) -> Array:
    """Adds up `draw(rows, shots)` for the inputs that are still in doubt, in ever larger rounds."""
    check_count("shots", shots)
    if confidence is not None and not (0 < confidence < 1 and model.classifies):
        raise ValueError(f"Expected classes, and a confidence between 0 and 1, not {confidence}.")
    counts, rows, done = np.zeros((count, *_table_shape(model)), int), np.arange(count), 0
    while done < shots and len(rows):
        total = shots if confidence is None else min(max(_FIRST_ROUND, done * 3 // 2), shots)
        counts[rows] += draw(rows, total - done).reshape(-1, *counts.shape[1:])
        done = total
        if done < shots:
            rows = rows[~(predict_from_counts(model, counts[rows]).max(axis=1) >= confidence)]
    return counts


def predict_from_counts(model: Classifier, counts: ArrayLike) -> Array:
    """Class probabilities from counts `(batch, channel, outcome)`, or NaN where there are none."""
    tables, totals = _frequencies(model, counts)
    shots = {"shots": totals} if isinstance(model.head, Head) else {}
    return np.where(totals[:, None], model.head(tables, **shots), np.nan)


def is_familiar(model: Classifier, counts: ArrayLike) -> Array:
    """Whether each table of counts is like one that the model was trained on, given its noise."""
    return model.memory.recalled().knows_tables(*_frequencies(model, counts))


def refit_head(
    model: Classifier,
    counts: ArrayLike,
    labels: ArrayLike,
    *,
    epochs: int = 300,
    learning_rate: float = 0.1,
) -> Classifier:
    """A copy of `model` whose head is trained further on measured counts. No circuit is run.

    The plain head has no weights, and stays as it is. These counts become the familiar ones.
    """
    tables, totals = _frequencies(model, counts)
    indices = np.asarray(read_labels(labels, len(tables), model.classes))
    usable = (totals > 0) & (indices != UNKNOWN)
    refitted = rebuild(model, shots=int(np.median(totals[usable])))
    if refitted.head.trainable_weights:
        alone = tf.keras.Sequential([tf.keras.Input(tables.shape[1:]), refitted.head])
        alone.compile(tf.keras.optimizers.Adam(learning_rate), "sparse_categorical_crossentropy")
        alone.fit(**batches(tables[usable], indices[usable]), epochs=epochs, verbose=0)
    kept = tables[usable][kept_rows(usable.sum(), tables[0].size)]
    states = None if model.memory.held is None else model.memory.recalled().states
    refitted.memory.held = Memory(of_tables(kept), states)
    return refitted


def _frequencies(model: Classifier, counts: ArrayLike) -> tuple[Array, Array]:
    array, shape = np.asarray(counts), _table_shape(model)
    if array.shape[1:] != shape:
        raise shape_error(
            "counts",
            f"(batch, {shape[0]}, {shape[1]})",
            array.shape,
            "Pass a table for each input.",
        )
    whole = (np.isfinite(array) & (array >= 0) & (array == np.rint(array))).all(axis=(1, 2))
    refuse_rows(~whole, "Expected whole, non-negative counts, but input {} has others.")
    if not array.any():
        raise ValueError("Expected at least one shot, but got none.")
    totals = array.sum(axis=(1, 2))
    return (array / totals.clip(1)[:, None, None]).astype(model.quantum.dtype), totals


def _table_shape(model: Classifier) -> tuple[int, int]:
    return 2 ** len(model.quantum.attention_qubits), 2 ** len(model.quantum.target_qubits)


def read_counts(
    path: PathLike, model: Classifier, *, qubit_order: str | None = None
) -> tuple[list[str], Array]:
    """The inputs' names, and their counts `(batch, channel, outcome)`.

    Args:
        path: CSV with the columns `input`, `bits` and `count`, or a `.json` list with one
            `{bits: count}` for each input.
        model: The classifier whose circuit was measured.
        qubit_order: `"cirq"` if the bits list the attention qubits and then the target qubits, or
            `"qiskit"` if they are reversed, as in its `get_counts()`. A file cannot tell.
    """
    if qubit_order is None:
        raise ValueError(
            "Expected the qubit order of the bits, which the file cannot tell: 'cirq' if the "
            "first qubit measured comes first, or 'qiskit' if it comes last."
        )
    check_choice("qubit_order", qubit_order, QUBIT_ORDERS)
    width = len(model.quantum.program.measured)
    if Path(path).suffix.lower() == ".json":
        one = dict[str, pydantic.NonNegativeInt]
        try:
            loaded = pydantic.TypeAdapter(list[one] | one).validate_json(
                read_text(path), strict=True
            )
        except pydantic.ValidationError:
            raise ValueError(f'Expected a list such as [{{"010": 5}}] in {path}.') from None
        inputs = {
            str(index): [*one.items()]
            for index, one in enumerate([loaded] if isinstance(loaded, dict) else loaded)
        }
    else:
        sheet, inputs = read_sheet(path), {}
        bits = sheet.text("bits")
        # A spreadsheet drops leading zeros. Only a row of full width shows that this is the cause.
        if bits.str.len().max() == width:
            bits = bits.where(bits.str.match("0."), bits.str.zfill(width))
        for name, *entry in zip(
            sheet.text("input"), bits, sheet.numbers(["count"], whole=True)[:, 0]
        ):
            inputs.setdefault(name, []).append(tuple(entry))
    counts = np.zeros((len(inputs), 2**width), np.int64)
    for row, (name, entries) in zip(counts, inputs.items()):
        for text, count in entries:
            if not re.fullmatch(f"[01]{{{width}}}", text):
                raise ValueError(f"Expected {width} bits in {path}, but input {name} has {text!r}.")
            row[int(text if qubit_order == "cirq" else text[::-1], 2)] += int(count)
    return list(inputs), counts.reshape(-1, *_table_shape(model))
