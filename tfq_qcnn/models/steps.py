"""Adam, on the weights of several models at once."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

import numpy as np
import tensorflow as tf
from pydantic import PositiveFloat

from tfq_qcnn.checks import Array
from tfq_qcnn.engines.graphs import as_graph
from tfq_qcnn.options import Count, Options, Share

# Adam's constants, as Keras has them.
_DECAYS, _EPSILON = (0.9, 0.999), 1e-7
# Validation numbers its draws from here on, which no training reaches, and so has shots of its own.
_TEST_DRAWS = 2**40
# A call of a graph costs a fifth of a small step, so steps share calls of about this length. That
# is short enough for a progress bar, and for Ctrl-C.
_CALL_SECONDS = 0.05


class Training(Options):
    """Adam on the head's loss."""

    epochs: Count = 300
    learning_rate: PositiveFloat = 0.03
    schedule: Literal["constant", "cosine"] = "cosine"
    batch_size: Count | None = 96
    validation: Share = 0.2
    patience: Count | None = 50


class Steps:
    """Adam's steps (Kingma and Ba, arXiv:1412.6980) on a stack of flat weights `[models, weights]`.

    Args:
        losses: From those, inputs, labels, draws and whether it learns, to `[models, batch]`.
        constrained: What is applied to the weights after every step.
        width: The number of models.
        flat: Any one model's weights.
        inputs: All examples. A batch is given as their row numbers, with -1 for none.
        labels: Their labels.
    """

    def __init__(
        self,
        losses: Callable[..., tf.Tensor],
        constrained: Callable[[tf.Tensor], tf.Tensor],
        width: int,
        flat: Array,
        inputs: Array,
        labels: Array,
    ) -> None:
        self._losses, self._constrained = losses, constrained
        self._data = tf.constant(inputs), tf.constant(labels)
        self._state = [tf.Variable(np.zeros((width, len(flat)), flat.dtype)) for _ in range(3)]
        self._draws = tf.Variable(np.zeros((width, 2), np.int64))
        self._rates = tf.Variable(np.zeros(0, flat.dtype), shape=[None])
        self._steps_a_call = 1
        self._graph = functools.cache(
            lambda method, shape: as_graph(method).get_concrete_function(
                tf.TensorSpec(shape, tf.int64)
            )
        )

    def start(self, flats: Array, seeds: list[int], settings: Training, n_steps: int) -> None:
        """Begins a run of `n_steps` steps from the weights `flats` `(models, weights)`."""
        for variable, value in zip(self._state, (flats, 0 * flats, 0 * flats)):
            variable.assign(value)
        self._draws.assign([[seed, 0] for seed in seeds])
        done = np.arange(n_steps)
        rates = (
            settings.learning_rate
            * np.sqrt(1 - _DECAYS[1] ** (done + 1))
            / (1 - _DECAYS[0] ** (done + 1))
        )
        if settings.schedule == "cosine":
            rates *= (1 + np.cos(np.pi * done / n_steps)) / 2
        self._rates.assign(rates.astype(flats.dtype))

    def weights(self) -> Array:
        """The present weights `(models, weights)`."""
        return self._state[0].numpy()

    def run(self, batches: Iterable[Array]) -> Iterator[Array]:
        """Takes a step on each batch of rows, and gives each model's summed loss before it.

        The weights may be some steps ahead of what has been read.
        """
        waiting = iter(batches)
        while rows := list(itertools.islice(waiting, self._steps_a_call)):
            graph, start = self._graph(self._steps, (None, *rows[0].shape)), time.perf_counter()
            losses = graph(tf.constant(np.array(rows))).numpy()
            self._steps_a_call = math.ceil(
                len(rows) * _CALL_SECONDS / (time.perf_counter() - start)
            )
            yield from losses

    def test(self, rows: Array) -> Array:
        """Each model's summed loss on its `rows`, without a step."""
        return self._graph(self._test, rows.shape)(tf.constant(rows)).numpy()

    def _each(self, flats: tf.Tensor, rows: tf.Tensor, learning: bool) -> tf.Tensor:
        inputs, labels = (tf.gather(tensor, tf.maximum(rows, 0)) for tensor in self._data)
        draws = self._draws + [0, 0 if learning else _TEST_DRAWS]
        return self._losses(flats, inputs, labels, draws, learning)

    def _test(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._each(self._state[0].value(), rows, False), 1)

    def _steps(self, batches: tf.Tensor) -> tf.Tensor:
        dtype = self._state[0].dtype
        return tf.map_fn(self._step, batches, fn_output_signature=dtype, parallel_iterations=1)

    def _step(self, rows: tf.Tensor) -> tf.Tensor:
        weights, mean, square = self._state
        flats, counts = weights.value(), tf.cast(rows >= 0, weights.dtype)
        with tf.GradientTape() as tape:
            tape.watch(flats)
            losses = self._each(flats, rows, True)
        gradient = tape.gradient(losses, flats, counts / tf.reduce_sum(counts, 1, keepdims=True))
        rate = tf.gather(self._rates, self._draws.value()[0, 1])
        first = mean.assign_add((gradient - mean) * (1 - _DECAYS[0]))
        second = square.assign_add((tf.square(gradient) - square) * (1 - _DECAYS[1]))
        weights.assign(self._constrained(flats - rate * first / (tf.sqrt(second) + _EPSILON)))
        self._draws.assign_add([[0, 1]] * flats.shape[0])
        return tf.reduce_sum(losses * counts, 1)
