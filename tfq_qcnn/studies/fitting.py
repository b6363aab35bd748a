"""The one way in which `train`, `study` and `reproduce` train and score a model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import Array
from tfq_qcnn.datasets import Examples
from tfq_qcnn.datasets.labels import UNKNOWN, most_probable, numbers
from tfq_qcnn.layers.encodings import ENCODINGS
from tfq_qcnn.models import Classifier, qcnn_classifier
from tfq_qcnn.models.ensembles import Ensemble
from tfq_qcnn.models.inputs import adopting
from tfq_qcnn.phases.charts import Chart
from tfq_qcnn.states import KINDS
from tfq_qcnn.states.circuits import qubits_of
from tfq_qcnn.studies.problem import Loaded, Problem

DRAWS = 10
"""With shots, a score is the mean over this many samples, as one is noisier than heads differ."""

# Up to so many spins, finding the partners of whole ground states is cheap enough to be a default.
_SHORT = 16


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
    on_epoch: Callable[[], object] = lambda: None,
) -> list[Fitted]:
    """Trains the problem's model on its examples, from each of the `seeds`."""
    train, test, settings = loaded.data.train, loaded.data.test, problem.training
    classifies = problem.model.classifies
    if train.labels is None or (classifies and len(set(train.labels.tolist()) - {UNKNOWN}) < 2):
        message = "Expected training examples with labels of two or more classes."
        if loaded.found:
            message += " The sweep may cross no transition, or the chain be too short to show one."
        raise ValueError(message)
    both, helds = train + test, _held_out(train, settings.validation, seeds)
    known = np.asarray(both.labels != UNKNOWN) if classifies else True
    parts = [np.where(known, np.r_[held, np.full(len(test), 2)], -1) for held in helds]
    models = [classifier(problem, train, loaded.columns, seed) for seed in seeds]
    inputs = models[0].rounded(models[0].checked_inputs(both.states))
    labels = np.asarray(train.labels)
    rows = [(np.flatnonzero(part == 0), np.flatnonzero(part == 1)) for part in parts]
    if not classifies:
        for model in models:
            model.adapt(labels)
    ensemble = Ensemble(models, np.asarray(inputs[: len(train)]), labels)
    histories = ensemble.fit(rows, settings, on_epoch)

    fitted = []
    for model, history, part in zip(models, histories, parts):
        loss = "sparse_categorical_crossentropy" if classifies else "mse"
        model.compile(tf.keras.optimizers.Adam(settings.learning_rate), loss)
        # Keras 3 warns on loading an optimiser that was saved before it had any variables.
        model.optimizer.build(model.trainable_variables)
        model.memory.keep(ensemble.forms, labels if classifies else None)
        draws = ensemble.predict(model, inputs, DRAWS if problem.model.shots else 1)
        scores: dict[str, float] = {}
        for index, name in enumerate(("train", "validation", "test")):
            if index in part:
                found = score(draws[:, part == index], both.labels[part == index], model)
                scores |= {f"{name}_{key}": value for key, value in found.items()}
        predictions = {"train": draws[0, : len(train)], "test": draws[0, len(train) :]}
        fitted.append(Fitted(model, history, scores, predictions))
    return fitted


def _held_out(train: Examples, share: float, seeds: Sequence[int]) -> Array:
    """Masks `(seeds, examples)` of those that are only scored.

    A point beside another class always keeps an example in training. Nothing else says on which
    side of it the boundary lies, so the model would name it by chance.
    """
    is_spare = np.ones(len(train), bool)
    if np.ndim(train.labels) == 1 and Chart.fits(train):
        chart = Chart.of(train)
        (places, at), edges = chart.places, chart.neighbours
        # Across a gap between two training regions, the next point inside would do as well.
        lengths = np.linalg.norm(np.subtract(*places[edges.T]), axis=1)
        edges = edges[lengths <= chart.reach[edges].max(axis=1)]
        pairs = np.unique(at, return_index=True)[1][edges]
        is_spare[pairs[np.not_equal(*np.asarray(train.labels)[pairs.T])]] = False
    spare, held = train[is_spare], np.zeros((len(seeds), len(train)), bool)
    held[:, is_spare] = [spare.held_out(share, seed) for seed in seeds]
    return held


def classifier(
    problem: Problem, examples: Examples, columns: Sequence[str] | None, seed: int
) -> Classifier:
    """`qcnn_classifier` for the size and kind of these examples."""
    count = max(examples.labels) + 1 if problem.model.classifies else examples.labels.shape[1]
    classes = examples.classes or numbers(count)
    size = KINDS[examples.kind].n_qubits(examples.states)
    options = {
        **problem.model.options(),
        "n_classes": classes,
        "seed": seed,
        "inputs": examples.kind,
    }
    if examples.family and examples.kind == "vectors" and problem.model.partners is None:
        options["partners"] = size <= _SHORT
    patch = examples.windowing and examples.windowing.patch
    if patch and problem.model.pool_size == 2 and "grid" not in problem.model.model_fields_set:
        options["grid"] = [*patch]
    if examples.kind == "circuits":
        kind = "circuits" if problem.model.backend == "tfq" else "vectors"
        options |= {"qubits": qubits_of(examples.states), "inputs": kind}
    elif examples.kind == "features":
        mean, deviation = examples.states.mean(axis=0), examples.states.std(axis=0)
        deviation[np.ptp(examples.states, axis=0) == 0] = 1
        assert problem.data is not None
        encoding = ENCODINGS[problem.data.encoding]
        suited = encoding.suited(mean, deviation)
        n_attention = 1 if problem.model.n_attention is None else problem.model.n_attention
        fewest = max(2, (len(classes) - 1).bit_length() + n_attention)
        suited["n_qubits"] = size = int(problem.data.n_qubits or max(fewest, suited["n_qubits"]))
        layer = encoding(**suited, name="encoding", dtype=problem.model.dtype)
        options |= {"encoding": layer, "n_features": len(mean)}
    model = qcnn_classifier(size, **options)
    family = examples.family and examples.family.stored()
    known = model.metadata.updated(family=family, solver=examples.solver, columns=columns)
    model.quantum.metadata = adopting(known, examples.states)
    return model


def score(draws: Array, labels: Array, model: Classifier) -> dict[str, float]:
    """Those of `(draws, examples, outputs)`. A class unknown to the model counts as wrong."""
    if not model.classifies:
        squares = ((draws - labels) ** 2).mean(axis=(0, 1))
        scaled = squares / model.head.scaling.numpy()[1] ** 2
        return {"loss": float(scaled.mean()), "rmse": float(np.sqrt(squares.mean()))}
    outputs, labels = draws.reshape(-1, draws.shape[-1]), np.tile(np.asarray(labels), len(draws))
    count = len(model.classes)
    right = np.where(labels < count, outputs[range(len(labels)), labels % count], 0)
    return {
        "loss": float(-np.log(right.astype(float).clip(1e-30)).mean()),
        "accuracy": float(np.mean(most_probable(outputs, model.classes) == labels)),
    }
