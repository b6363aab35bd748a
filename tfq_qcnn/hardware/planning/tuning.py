"""Tunes a small circuit for the fewest shots, on a loss that has no sampling noise.

After many shots, the lead of the right class over another is Gaussian, with a mean `m` and a
deviation `σ` that follow from the table. The loss is `log(1 + Σ exp(-1.6 m / σ))`, which is the
cross-entropy of those leads, and L-BFGS minimises it over the circuit and a linear head.
"""

from collections.abc import Callable

import numpy as np
import scipy.optimize
import tensorflow as tf

from tfq_qcnn.checks import Array
from tfq_qcnn.engines.graphs import as_graph
from tfq_qcnn.layers import ChannelPQC

Variance = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
"""From all tables `(inputs, entries)` and `(examples, entries, classes)` differences of weights, to
the variance `(examples, classes)` of each lead."""

# The logistic function of this times z is nearest to the normal distribution function.
_PROBIT = 1.6
# Shallow circuits have local minima. Each start gets a few steps, and the best one the rest.
_STARTS, _FIRST_STEPS, _LAST_STEPS = 6, 40, 200
# The right class's lead over itself has no variance, and a root has no gradient at 0.
_LEAST_VARIANCE = 1e-12
# A loss below this is an error that no plan asks for.
_LEAST_LOSS = 1e-6


def tuned(
    layer: ChannelPQC, inputs: Array, priors: Array, variance: Variance, start: Array | None
) -> Array:
    """The best parameters of `layer` that were found.

    Args:
        layer: In double precision.
        inputs: Each example's window, and then any other matrices that `variance` needs.
        priors: `(examples, classes)`: each example's weight, in the column of its class.
        variance: The noise of the leads.
        start: Parameters to try beside random ones.
    """
    states, n_parameters = tf.constant(inputs), len(layer.symbols)
    shares, is_right = priors.sum(axis=1) / priors.sum(), (priors > 0).astype(float)

    def loss_and_gradient(flat: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(flat)
            tables = layer.table(states, flat[:n_parameters], None, True)
            tables = tf.reshape(tables, inputs.shape[:2])
            weights = tf.reshape(flat[n_parameters:], [-1, priors.shape[1]])
            leads = tf.matmul(is_right, weights, transpose_b=True)[:, :, None] - weights
            means = tf.reduce_sum(tables[: len(priors), :, None] * leads, 1)
            margins = _PROBIT * means / tf.sqrt(variance(tables, leads) + _LEAST_VARIANCE)
            loss = tf.reduce_sum(shares * tf.reduce_logsumexp(-margins, 1))
            # The loss spans many powers of ten, and its logarithm keeps the steps in scale.
            loss = tf.math.log(loss + _LEAST_LOSS)
        return loss, tape.gradient(loss, flat)

    n_weights = inputs.shape[1] * priors.shape[1]
    flat_spec = tf.TensorSpec([n_parameters + n_weights], tf.float64)
    graph = as_graph(loss_and_gradient).get_concrete_function(flat_spec)

    def minimised(flat: Array, steps: int) -> scipy.optimize.OptimizeResult:
        return scipy.optimize.minimize(
            lambda flat: [part.numpy() for part in graph(tf.constant(flat))],
            flat,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": steps, "maxcor": 40},
        )

    random = np.random.default_rng(0)
    starts = random.uniform(-1, 1, (_STARTS, n_parameters))
    if start is not None:
        starts[0] = start
    weights = random.normal(size=(_STARTS, n_weights)) / 4
    tries = [minimised(flat, _FIRST_STEPS) for flat in np.c_[starts, weights]]
    return minimised(min(tries, key=lambda one: one.fun).x, _LAST_STEPS).x[:n_parameters]


def of_counts(n_windows: float) -> Variance:
    """The variance that comes from the frequencies among so many independent windows."""

    def variance(tables: tf.Tensor, leads: tf.Tensor) -> tf.Tensor:
        means = tf.reduce_sum(tables[:, :, None] * leads, 1, keepdims=True)
        return tf.reduce_sum(tables[:, :, None] * (leads - means) ** 2, 1) / n_windows

    return variance


def of_samples(n_examples: int) -> Variance:
    """The variance over the inputs after the examples: the mixed state plus samples of noise."""

    def variance(tables: tf.Tensor, leads: tf.Tensor) -> tf.Tensor:
        noise = tables[n_examples:] - tf.reduce_mean(tables[n_examples:], 0)
        covariance = tf.matmul(noise, noise, transpose_a=True) / noise.shape[0]
        return tf.reduce_sum(leads * tf.matmul(covariance, leads), 1)

    return variance
