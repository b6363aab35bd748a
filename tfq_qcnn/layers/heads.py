"""Heads: from the table `(batch, channel, outcome)` to class probabilities."""

from typing import Any

import tensorflow as tf

from tfq_qcnn.checks import check_count, shape_error
from tfq_qcnn.circuits.readout import EMPTY
from tfq_qcnn.layers.base import Layer, plain_python, register, seeded

PRIOR_SHOTS = 4.0
"""With shots, a channel that this many reached has half its say."""


class Head(Layer):
    """What the heads share.

    Args:
        n_classes: Keeps the first outcomes as the classes. By default all are kept.
        shots: How many measurements made the table, or `None` if it is exact.
        initial_scale: Where the weights start, which sets the scale of the logits. The paper has 1.
    """

    def __init__(
        self,
        n_classes: int | None = None,
        *,
        shots: int | None = None,
        initial_scale: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, value, minimum in (("n_classes", n_classes, 2), ("shots", shots, 1)):
            if value is not None:
                check_count(name, value, minimum)
        self._initial = tf.keras.initializers.Constant(float(initial_scale))
        self.n_classes, self.shots = n_classes and int(n_classes), shots and int(shots)

    def compute_output_shape(self, input_shape: Any) -> tuple[int | None, int]:
        if len(input_shape) != 3 or None in input_shape[1:]:
            advice = "Put a Reshape layer after a stock PQC."
            raise shape_error("a table", "(batch, channels, outcomes)", input_shape, advice)
        return input_shape[0], self.n_classes or input_shape[2]

    def build(self, input_shape: Any) -> None:
        _, n_classes = self.compute_output_shape(tuple(input_shape))
        self._create_weights(input_shape[1], input_shape[2], n_classes)
        self.built = True

    def _create_weights(self, n_channels: int, n_outcomes: int, n_classes: int) -> None:
        if n_classes > n_outcomes:
            raise ValueError(
                f"Expected at most {n_outcomes} classes, one for each outcome of the target "
                f"qubits, but got {n_classes}. Use more target qubits."
            )

    @plain_python
    def call(self, table: Any) -> tf.Tensor:
        self.compute_output_shape(tuple(table.shape))
        return self._classify(tf.cast(table, self.dtype))

    def _classify(self, table: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "n_classes": self.n_classes, "shots": self.shots}


@register
class PlainHead(Head):
    """The target qubits' probabilities, whatever the channel: Eq. 1 of the paper."""

    def _classify(self, table: tf.Tensor) -> tf.Tensor:
        # Half a shot for each class keeps the loss and its gradient alive where none was drawn.
        kept = tf.reduce_sum(table, 1)[:, : self.n_classes] + (
            0.5 / self.shots if self.shots else 1e-12
        )
        return kept / tf.reduce_sum(kept, 1, keepdims=True)


@register
class ChannelAttention(Head):
    """A softmax of each channel's own distribution, summed with a weight a channel: Eqs. 2 to 4.

    With `shots`, a channel's distribution is shrunk by its count `n`, by the factor
    `n / (n + PRIOR_SHOTS)`. An empty channel favours no class.

    >>> table = tf.constant([[[0.1, 0.0], [0.45, 0.45]]])
    >>> ChannelAttention()(table).numpy().round(3)
    array([[0.731, 0.269]], dtype=float32)
    """

    def _create_weights(self, n_channels: int, n_outcomes: int, n_classes: int) -> None:
        super()._create_weights(n_channels, n_outcomes, n_classes)
        self.channel_weights = self.add_weight(
            name="channel_weights", shape=(n_channels,), initializer=self._initial
        )

    def _classify(self, table: tf.Tensor) -> tf.Tensor:
        reached = tf.reduce_sum(table, 2, keepdims=True)
        if self.shots:
            share = 1 / (reached + PRIOR_SHOTS / self.shots)
        else:
            share = tf.cast(reached >= EMPTY, self.dtype) / tf.maximum(reached, EMPTY)
        logits = tf.reduce_sum(table * (share * self.channel_weights[:, None]), 1)
        return tf.nn.softmax(logits[:, : self.n_classes])


@register
class TemperatureHead(Head):
    """A control for attention: its scale of logits, `channels * weight`, without its channels."""

    def _create_weights(self, n_channels: int, n_outcomes: int, n_classes: int) -> None:
        super()._create_weights(n_channels, n_outcomes, n_classes)
        self.scale = self.add_weight(name="scale", shape=(), initializer=self._initial)

    def _classify(self, table: tf.Tensor) -> tf.Tensor:
        plain = tf.reduce_sum(table, 1)[:, : self.n_classes]
        return tf.nn.softmax(plain * (self.scale * table.shape[1]))


@register
class DenseHead(Head):
    """One dense softmax layer on the target qubits' probabilities: the paper's QCNN-NN, Eq. 8."""

    def __init__(
        self, n_classes: int | None = None, *, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(n_classes, **kwargs)
        self._seed = seed

    def _create_weights(self, n_channels: int, n_outcomes: int, n_classes: int) -> None:
        def initializer(shape: Any, dtype: Any) -> Any:
            # Any scale past 1 goes to the diagonal, where it acts as the temperature head's does.
            diagonal = (self._initial.value - 1) * tf.eye(*shape, dtype=dtype)
            return seeded("glorot_uniform", self._seed)(shape, dtype) + diagonal

        self.kernel = self.add_weight(
            name="kernel", shape=(n_outcomes, n_classes), initializer=initializer
        )
        self.bias = self.add_weight(name="bias", shape=(n_classes,), initializer="zeros")

    def _classify(self, table: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(tf.reduce_sum(table, 1) @ self.kernel + self.bias)


HEADS: dict[str, type[Head]] = {
    "plain": PlainHead,
    "attention": ChannelAttention,
    "dense": DenseHead,
    "temperature": TemperatureHead,
}
