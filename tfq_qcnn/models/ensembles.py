"""Trains models that differ only in their seeds, and pays once for what they share.

One step is traced for them all. Where the engine allows it, that step takes them all at once. Each
model has its own examples, order and shots, so it ends as it would alone.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import Array
from tfq_qcnn.engines import shots
from tfq_qcnn.engines.graphs import as_graph
from tfq_qcnn.layers.spans import Span
from tfq_qcnn.models.classifier import Classifier
from tfq_qcnn.models.steps import Steps, Training
from tfq_qcnn.states.partners import Forms

History = dict[str, list[float]]


class Ensemble:
    """Classifiers with our heads, their examples, and the one graph that serves them all.

    A model's weights are handled as one *flat* vector: the circuit's, and then the head's.
    """

    def __init__(self, models: Sequence[Classifier], inputs: Array, labels: Array) -> None:
        self.models, self._first = models, models[0]
        self.forms = Forms.of(inputs, labels, partners=self._first.metadata.partners)
        self._labels = labels[self.forms.examples]
        self._quantum = quantum = self._first.quantum
        self._engine = quantum.engine(self._first.parts.state_kind)
        # Any other gradient is no plain TensorFlow, which is all that can be vectorised.
        self._stacks = self._engine.stacks and quantum.options.gradient == "auto"
        self._predict = as_graph(self._tables)
        self._head = as_graph(self._outputs)

    def _parts(self, flat: tf.Tensor) -> list[tf.Tensor]:
        weights = _weights(self._first)
        parts = tf.split(flat, [math.prod(weight.shape) for weight in weights])
        return [
            tf.reshape(part if weight.trainable else tf.stop_gradient(part), weight.shape)
            for part, weight in zip(parts, weights)
        ]

    def _tables(
        self,
        flat: tf.Tensor,
        inputs: tf.Tensor | Span,
        draw: tf.Tensor | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        states = self._first.parts.encoded(inputs)
        return self._quantum.table(states, self._parts(flat)[0], draw, training)

    def _logits(self, flat: tf.Tensor, tables: tf.Tensor) -> tf.Tensor:
        head = self._first.head
        count = tf.constant([[head.shots]], head.dtype) if head.shots else None
        return head.logits(head.taken(tables), count, *self._parts(flat)[1:])

    def _sampled(self, tables: tf.Tensor, draw: tf.Tensor, learning: bool) -> tf.Tensor:
        count = self._quantum.options.shots
        if not count or self._engine.measures:
            return tables
        rows = tf.reshape(tables, [-1, math.prod(tables.shape[1:])])
        return tf.reshape(shots.sampled(rows, count, draw, learning), tf.shape(tables))

    def _outputs(
        self, flat: tf.Tensor, tables: tf.Tensor, draw: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        measured = self._sampled(tables, draw, False)
        return measured, self._first.head.outputs(self._logits(flat, measured))

    def predict(self, model: Classifier, inputs: Array, draws: int) -> Array:
        """One model's `predict` `(draws, batch, outputs)`, after it has remembered its examples."""
        flat, remembered = _flat(model), model.memory.inputs
        assert remembered is not None
        both, size = np.concatenate([np.asarray(inputs), remembered]), model.batch_size(inputs)
        tables = np.concatenate(
            [self._predict(flat, both[at : at + size]) for at in range(0, len(both), size)]
        )
        model.memory.keep_tables(tables[len(inputs) :])
        keys = np.array([[model.quantum.seed, -1 - draw] for draw in range(draws)])
        results = (self._head(flat, tables[: len(inputs)], key) for key in keys)
        return np.array([model.calibrated(inputs, *map(np.asarray, both)) for both in results])

    def fit(
        self,
        rows: Sequence[tuple[Array, Array]],
        settings: Training,
        on_epoch: Callable[[], object] = lambda: None,
    ) -> list[History]:
        """Trains each model on its `(training, validation)` rows. Patience keeps the best epoch."""
        width = len(self.models) if self._stacks else 1
        inputs, count = self.forms.states, len(rows[0][0])
        size = min(settings.batch_size or count, count)
        span = self._quantum.span_of(inputs, size, settings.epochs * len(self.models))
        steps = Steps(
            functools.partial(self._losses, span),
            self._constrained,
            width,
            _flat(self._first),
            span.coordinates if span else inputs,
            self._labels,
        )
        histories: list[History] = []
        for first in range(0, len(self.models), width):
            group = slice(first, first + width)
            histories += self._fit(steps, self.models[group], rows[group], settings, on_epoch)
        return histories

    def _losses(
        self,
        span: Span | None,
        flats: tf.Tensor,
        inputs: tf.Tensor,
        labels: tf.Tensor,
        draws: tf.Tensor,
        learning: bool,
    ) -> tf.Tensor:
        """`[models, batch]`, from arguments that each have a first axis for the models."""

        def table(flat: tf.Tensor, batch: tf.Tensor, draw: tf.Tensor | None = None) -> tf.Tensor:
            states = span._replace(coordinates=batch) if span else batch
            return self._tables(flat, states, draw, learning)

        if flats.shape[0] == 1:
            tables = _each(table, flats, inputs, draws)
        else:
            # Drawing shots cannot be vectorised.
            tables = _each(table, flats, inputs)
            if self._quantum.options.shots:
                pairs = zip(tf.unstack(tables), tf.unstack(draws))
                tables = tf.stack([self._sampled(exact, draw, learning) for exact, draw in pairs])

        def losses(flat: tf.Tensor, table: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
            return self._first.head.losses(self._logits(flat, table), label)

        found = _each(losses, flats, tables, labels)
        regularizer = self._quantum.regularizer
        if regularizer is None:
            return found
        penalties = [regularizer(self._parts(flat)[0]) for flat in tf.unstack(flats)]
        return found + tf.cast(tf.stack(penalties), found.dtype)[:, None]

    def _constrained(self, flats: tf.Tensor) -> tf.Tensor:
        """The weights after the circuit's constraint, which Keras applies after every step."""
        constraint, count = self._quantum.constraint, len(self._quantum.symbols)
        if constraint is None:
            return flats
        circuits = tf.stack([constraint(row) for row in tf.unstack(flats[:, :count])])
        return tf.concat([circuits, flats[:, count:]], 1)

    def _fit(
        self,
        steps: Steps,
        models: Sequence[Classifier],
        rows: Sequence[tuple[Array, Array]],
        settings: Training,
        on_epoch: Callable[[], object],
    ) -> list[History]:
        training, validation = (np.array(part) for part in zip(*rows))
        count, seeds = training.shape[1], [model.quantum.seed for model in models]
        size = min(settings.batch_size or count, count)
        n_steps, randoms = math.ceil(count / size), [*map(np.random.default_rng, seeds)]
        start = np.array([_flat(model) for model in models])
        steps.start(start, seeds, settings, n_steps * settings.epochs)
        epochs = (
            self._batches(training, randoms, e, n_steps, size) for e in range(settings.epochs)
        )
        if settings.patience and validation.size:
            # It needs the weights at the end of each epoch, so no steps may run ahead of that.
            stopping = _EarlyStopping(start, settings.patience)
            each_step: Iterator[Array] = itertools.chain.from_iterable(map(steps.run, epochs))
        else:
            stopping, each_step = None, steps.run(itertools.chain.from_iterable(epochs))
        losses = []
        for _ in range(settings.epochs):
            losses.append(sum(itertools.islice(each_step, n_steps)) / count)
            on_epoch()
            if stopping and stopping.note(steps.test(validation) / validation.shape[1], steps):
                break

        histories = []
        for index, (model, loss) in enumerate(zip(models, np.array(losses).T)):
            history, flat = {"loss": loss.tolist()}, steps.weights()[index]
            if stopping:
                watched, flat = stopping.losses[index], stopping.best[index]
                history = {"loss": history["loss"][: len(watched)], "val_loss": watched}
            if not np.isfinite(history["loss"]).all():
                raise ValueError(
                    "Training diverged: the loss is not finite. Lower the learning_rate."
                )
            for weight, value in zip(_weights(model), self._parts(tf.constant(flat))):
                weight.assign(value)
            histories.append(history)
        return histories

    def _batches(
        self,
        training: Array,
        randoms: Sequence[np.random.Generator],
        epoch: int,
        n_steps: int,
        size: int,
    ) -> list[Array]:
        """For each step, the rows `(models, size)`, with each example in its next form."""
        # Every batch has one size, so that one graph serves. Rows of -1 fill the last.
        order = np.full((len(training), n_steps * size), -1)
        for own, random, examples in zip(order, randoms, training):
            shuffled = examples if n_steps == 1 else random.permutation(examples)
            turns = (epoch + shuffled) % self.forms.rows.shape[1]
            own[: len(examples)] = self.forms.rows[shuffled, turns]
        return np.split(order, n_steps, 1)


class _EarlyStopping:
    """Stops each model once its validation loss has not fallen for `patience` epochs.

    Attributes:
        losses: Each model's validation losses, until it stopped.
        best: Each model's flat weights at its lowest one.
    """

    def __init__(self, flats: Array, patience: int) -> None:
        self.best, self._patience = flats.copy(), patience
        self.losses: list[list[float]] = [[] for _ in flats]
        self._lowest, self._waited = np.full(len(flats), np.inf), np.zeros(len(flats), int)

    def note(self, losses: Array, steps: Steps) -> bool:
        """Takes an epoch's validation losses. Returns whether all models have stopped."""
        is_running = self._waited < self._patience
        is_better = is_running & (losses < self._lowest)
        for index in np.flatnonzero(is_running):
            self.losses[index].append(float(losses[index]))
        self._waited = np.where(is_better, 0, self._waited + 1)
        self._lowest[is_better], self.best[is_better] = (
            losses[is_better],
            steps.weights()[is_better],
        )
        return bool((self._waited >= self._patience).all())


def _weights(model: Classifier) -> list[tf.Variable]:
    return [model.quantum.parameters, *model.head.logit_weights]


def _flat(model: Classifier) -> Array:
    return np.concatenate([weight.numpy().ravel() for weight in _weights(model)])


def _each(function: Callable[..., tf.Tensor], *stacks: tf.Tensor) -> tf.Tensor:
    """`function` on each model's part of the `stacks`."""
    if stacks[0].shape[0] == 1:
        return function(*(tf.squeeze(stack, 0) for stack in stacks))[tf.newaxis]
    return tf.vectorized_map(lambda one: function(*one), stacks, warn=False)
