"""Trains and scores a classifier by given settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_qcnn import mps
from tfq_qcnn.datasets import Examples
from tfq_qcnn.models import Classifier, qcnn_classifier
from tfq_qcnn.studies.settings import Training


def classifier_for(examples: Examples, **options: Any) -> Classifier:
    """`qcnn_classifier` for the size and kind of these state vectors or matrix product states."""
    width = examples.states.shape[1]
    if examples.states.ndim == mps.RANK:
        return qcnn_classifier(width, inputs="mps", **options)
    return qcnn_classifier(width.bit_length() - 1, **options)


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
    callbacks = list(callbacks)
    watched = len(validation) and settings.patience
    if watched:
        callbacks.append(
            tf.keras.callbacks.EarlyStopping(patience=settings.patience, restore_best_weights=True)
        )
    history = model.fit(
        train.states,
        train.labels,
        batch_size=size,
        epochs=settings.epochs,
        validation_data=(validation.states, validation.labels) if watched else None,
        callbacks=callbacks,
        verbose=0,
    ).history
    if not np.isfinite(history["loss"]).all():
        raise ValueError("Training diverged: the loss is not finite. Lower the learning_rate.")
    return history


def scores(probabilities: np.ndarray, examples: Examples, part: str) -> dict[str, float]:
    """Cross-entropy over all outputs, and accuracy over those that are classes."""
    if examples.labels is None or not len(examples):
        return {}
    right = probabilities[np.arange(len(examples)), examples.labels].astype(float)
    chosen = probabilities[:, : len(examples.classes)].argmax(axis=1)
    return {
        f"{part}_loss": float(-np.log(right.clip(1e-30)).mean()),
        f"{part}_accuracy": float((chosen == examples.labels).mean()),
    }
