"""The one way in which `train`, `study` and `reproduce` train and score a model."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import Array
from tfq_qcnn.datasets import Examples
from tfq_qcnn.datasets.labels import UNKNOWN, most_probable, numbers
from tfq_qcnn.layers.encodings import ENCODINGS
from tfq_qcnn.models import Classifier, qcnn_classifier
from tfq_qcnn.models.ensembles import Ensemble
from tfq_qcnn.states import KINDS
from tfq_qcnn.states.circuits import qubits_of
from tfq_qcnn.studies.problem import Problem
from tfq_qcnn.studies.sources import Loaded

DRAWS = 10
"""With shots, a score is the mean over this many samples, as one is noisier than heads differ."""


class Fitted(NamedTuple):
    """A model, its losses by epoch, its scores, and its outputs for `train` and `test`."""

    model: Classifier
    history: dict[str, list[float]]
    scores: dict[str, float]
    predictions: dict[str, Array]


def train_and_score(
    problem: Problem,
    loaded: Loaded,
    seeds: Sequence[int],
    on_epoch: Callable[[], Any] = lambda: None,
) -> list[Fitted]:
    """Trains the problem's model on its examples, from each of the `seeds`."""
    train, test, settings = loaded.data.train, loaded.data.test, problem.training
    if train.labels is None or len(set(train.labels.tolist()) - {UNKNOWN}) < 2:
        raise ValueError("Expected training examples with labels of two or more classes.")
    both, helds = train + test, [train.held_out(settings.validation, seed) for seed in seeds]
    known = np.asarray(both.labels != UNKNOWN)
    parts = [np.where(known, np.r_[held, np.full(len(test), 2)], -1) for held in helds]
    models = [classifier(problem, train, loaded.source, seed) for seed in seeds]
    inputs = models[0].rounded(models[0].checked_inputs(both.states))
    rows = [(np.flatnonzero(part == 0), np.flatnonzero(part == 1)) for part in parts]
    ensemble = Ensemble(models)
    histories = ensemble.fit(
        inputs[: len(train)], np.asarray(train.labels), rows, settings, on_epoch
    )

    fitted = []
    for model, history, part in zip(models, histories, parts):
        model.compile(
            tf.keras.optimizers.Adam(settings.learning_rate), "sparse_categorical_crossentropy"
        )
        _, draws = ensemble.predict(model, inputs, DRAWS if problem.model.shots else 1)
        scores: dict[str, float] = {}
        for index, name in enumerate(("train", "validation", "test")):
            if index in part:
                scores |= score(
                    draws[:, part == index], both.labels[part == index], model.classes, name
                )
        predictions = {"train": draws[0, : len(train)], "test": draws[0, len(train) :]}
        fitted.append(Fitted(model, history, scores, predictions))
    return fitted


def classifier(
    problem: Problem, examples: Examples, source: dict[str, Any], seed: int
) -> Classifier:
    """`qcnn_classifier` for the size and kind of these examples."""
    classes = examples.classes or numbers(max(examples.labels) + 1)
    size = KINDS[examples.kind].n_qubits(examples.states)
    options = {
        **dict(problem.model),
        "n_classes": classes,
        "source": source,
        "seed": seed,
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


def score(draws: Array, labels: Array, classes: Sequence[str], part: str) -> dict[str, float]:
    """Cross-entropy and accuracy of `(draws, examples, outputs)`. An unknown class is an error."""
    outputs, labels = draws.reshape(-1, draws.shape[-1]), np.tile(np.asarray(labels), len(draws))
    right = np.where(labels < len(classes), outputs[range(len(labels)), labels % len(classes)], 0)
    return {
        f"{part}_loss": float(-np.log(right.astype(float).clip(1e-30)).mean()),
        f"{part}_accuracy": float(np.mean(most_probable(outputs, classes) == labels)),
    }
