"""The one way in which `train`, `study` and `reproduce` train and score a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import Array
from tfq_qcnn.datasets import Examples
from tfq_qcnn.datasets.labels import UNKNOWN, most_probable, numbers
from tfq_qcnn.layers.encodings import ENCODINGS
from tfq_qcnn.models import Classifier, qcnn_classifier
from tfq_qcnn.states import KINDS
from tfq_qcnn.states.circuits import qubits_of
from tfq_qcnn.studies.problem import Problem, Training
from tfq_qcnn.studies.sources import Loaded

DRAWS = 10
"""With shots, a score is the mean over this many samples, as one is noisier than heads differ."""


class Fitted(NamedTuple):
    """A model, its losses by epoch, its scores, and its outputs for `train` and `test`."""

    model: Classifier
    history: dict[str, list[float]]
    scores: dict[str, float]
    predictions: dict[str, Array]


def train_and_score(problem: Problem, loaded: Loaded, callbacks: Sequence[Any] = ()) -> Fitted:
    """Trains the problem's model on its examples."""
    train, test = loaded.data.train, loaded.data.test
    if train.labels is None or len(set(train.labels.tolist()) - {UNKNOWN}) < 2:
        raise ValueError("Expected training examples with labels of two or more classes.")
    held = train.held_out(problem.training.validation, problem.model.seed)
    model = classifier(problem, train[~held], loaded.source)
    history = fit(model, train[~held], train[held], problem.training, callbacks)

    both = train + test
    draws = [
        model.predict(both.states, verbose=0) for _ in range(DRAWS if problem.model.shots else 1)
    ]
    part = np.r_[held, np.full(len(test), 2)]
    scores: dict[str, float] = {}
    for index, name in enumerate(("train", "validation", "test")):
        rows = (part == index) & (both.labels != UNKNOWN)
        if rows.any():
            scores |= score(np.array(draws)[:, rows], both.labels[rows], model.classes, name)
    return Fitted(
        model, history, scores, dict(zip(("train", "test"), np.split(draws[0], [len(train)])))
    )


def classifier(problem: Problem, examples: Examples, source: dict[str, Any]) -> Classifier:
    """`qcnn_classifier` for the size and kind of these examples."""
    classes = examples.classes or numbers(max(examples.labels) + 1)
    size = KINDS[examples.kind].n_qubits(examples.states)
    options = {
        **dict(problem.model),
        "n_classes": classes,
        "source": source,
        "inputs": examples.kind,
    }
    if examples.kind == "circuits":
        kind = "circuits" if problem.model.backend == "tfq" else "vectors"
        options |= {"qubits": qubits_of(examples.states), "inputs": kind}
    elif examples.kind == "features":
        mean, deviation = examples.states.mean(axis=0), examples.states.std(axis=0)
        deviation[np.ptp(examples.states, axis=0) == 0] = 1
        encoding = ENCODINGS[problem.source.encoding]
        suited = encoding.suited(mean, deviation)
        fewest = max(2, (len(classes) - 1).bit_length() + problem.model.n_attention)
        suited["n_qubits"] = size = problem.source.n_qubits or max(fewest, suited["n_qubits"])
        layer = encoding(**suited, name="encoding", dtype=problem.model.dtype)
        options |= {"encoding": layer, "n_features": len(mean)}
    return qcnn_classifier(size, **options)


def fit(
    model: Classifier,
    train: Examples,
    validation: Examples,
    settings: Training,
    callbacks: Sequence[Any] = (),
) -> dict[str, list[float]]:
    """Trains `model`, and returns its losses by epoch. With patience, the best epoch is kept."""
    size = settings.batch_size or len(train)
    rate: Any = settings.learning_rate
    if settings.schedule == "cosine":
        rate = tf.keras.optimizers.schedules.CosineDecay(
            rate, settings.epochs * -(-len(train) // size)
        )
    model.compile(tf.keras.optimizers.Adam(rate), "sparse_categorical_crossentropy")
    watched = bool(len(validation) and settings.patience)
    stopping = [
        tf.keras.callbacks.EarlyStopping(patience=settings.patience or 0, restore_best_weights=True)
    ]
    history = model.fit(
        train.states,
        train.labels,
        batch_size=size,
        epochs=settings.epochs,
        validation_data=(validation.states, validation.labels) if watched else None,
        callbacks=[*callbacks, *stopping * watched],
        verbose=0,
    ).history
    if not np.isfinite(history["loss"]).all():
        raise ValueError("Training diverged: the loss is not finite. Lower the learning_rate.")
    return history


def score(draws: Array, labels: Array, classes: Sequence[str], part: str) -> dict[str, float]:
    """Cross-entropy and accuracy of `(draws, examples, outputs)`. An unknown class is an error."""
    outputs, labels = draws.reshape(-1, draws.shape[-1]), np.tile(np.asarray(labels), len(draws))
    right = np.where(labels < len(classes), outputs[range(len(labels)), labels % len(classes)], 0)
    return {
        f"{part}_loss": float(-np.log(right.astype(float).clip(1e-30)).mean()),
        f"{part}_accuracy": float(np.mean(most_probable(outputs, classes) == labels)),
    }
