"""Simulates a basis of many similar state vectors in their place (a reduced basis).

The ground states of one family span few dimensions: the paper's 630 states of 9 qubits about 80.
With `ψ = Σ c_i b_i` and real `c`, the probability of the outcome `o` is the quadratic form
`Σ c_i c_j Re <U b_i| P_o |U b_j>`, so only the `b_i` need to pass through the circuit `U`.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf
from scipy.linalg import lapack

from tfq_qcnn.checks import Array
from tfq_qcnn.engines import Batch
from tfq_qcnn.engines.vectors import VectorEngine
from tfq_qcnn.layers.quantum import QuantumLayer
from tfq_qcnn.states.vectors import normalised

# A state may lie this far from the span, which is the engine's own error in single precision.
_DISTANCE = 2e-6
# What lies nearer to the span than this adds a hundredth to that distance's square, at most.
_UNREACHED = _DISTANCE / 10
# Axes are minor if together they hold less of any state's squared length than single precision
# resolves. Their products with each other are then left out of the quadratic forms.
_MINOR_WEIGHT = 1e-7
# Below so many amplitudes in a batch, a step is mostly TensorFlow's dispatch.
_FEWEST_AMPLITUDES = 2**17
# The basis comes from a matrix of all overlaps, which takes seconds to factor beyond this.
_MOST_STATES = 2000
# Finding it takes up to an epoch for every 40 states, and must be a small part of the work.
_EPOCHS_A_STATE = 0.1
# The quadratic forms cost about as much as the basis, so it must be this much smaller than a batch.
_LEAST_SAVING = 4


class Span(NamedTuple):
    """State vectors in a reduced basis, which a `ChannelPQC` takes in place of them.

    Attributes:
        coordinates: Real `(states, rank)`, along the minor axes and then the major ones.
        minor: The basis vectors `(count, 2**n)` that every state has very little of.
        major: The others.
    """

    coordinates: Array | tf.Tensor
    minor: Array | tf.Tensor
    major: Array | tf.Tensor

    @classmethod
    def of(cls, layer: QuantumLayer, states: Array, batch_size: int, epochs: int) -> Self | None:
        """The span of `states` `(count, 2**n)`, or `None` where it would not speed training up."""
        # A model of vectors also takes circuits and density matrices.
        if states.ndim != 2:
            return None
        count, length = states.shape
        is_large = (
            batch_size * length >= _FEWEST_AMPLITUDES and _LEAST_SAVING < count <= _MOST_STATES
        )
        if not (is_large and epochs >= _EPOCHS_A_STATE * count and _is_exact_on_a_cpu(layer)):
            return None
        most = min(batch_size // _LEAST_SAVING, 2 * length // math.prod(layer.output_sizes))
        # If a few more states than that are already independent, there is no need to try them all.
        _, squares, _ = _principal_axes(states[:: count // (most + 1)][: most + 1])
        if len(squares) > most and squares[0] > (most + 1) * _DISTANCE**2:
            return None
        vectors, squares, axes = _principal_axes(states)
        # Entry k is the largest squared distance of a state from all but the k + 1 least axes.
        left_out = np.cumsum(axes**2 * squares, axis=1).max(axis=0)
        kept = left_out > _DISTANCE**2
        if kept.sum() > most:
            return None
        basis = axes[:, kept].T @ vectors
        lengths = np.linalg.norm(basis, axis=1)
        coordinates = (axes[:, kept] * lengths).astype(np.float32)
        basis = (basis / lengths[:, None]).astype(states.dtype)
        is_major = left_out[kept] > _MINOR_WEIGHT
        return cls(coordinates, basis[~is_major], basis[is_major])

    def table(self, layer: QuantumLayer, weights: tf.Tensor) -> tf.Tensor:
        """The output of `layer` for these states, at any `weights`."""
        n_minor, n_major = self.minor.shape[0], self.major.shape[0]
        final = layer.final_states(Batch(tf.concat([self.minor, self.major], 0)), weights)
        amplitudes = tf.gather(tf.transpose(final), _amplitudes_by_outcome(layer))
        parts = tf.concat([tf.math.real(amplitudes), tf.math.imag(amplitudes)], 1)
        # Only the rows of the major axes are found. A form is symmetric, so their entries under
        # the minor axes count twice.
        _, major_parts = tf.split(parts, [n_minor, n_major], 2)
        forms = tf.matmul(major_parts, parts, transpose_a=True)
        counted = self.coordinates * np.repeat([2, 1], [n_minor, n_major]).astype(np.float32)
        halves = tf.matmul(counted, tf.reshape(forms, [-1, n_minor + n_major]), transpose_b=True)
        halves = tf.reshape(halves, [-1, parts.shape[0], n_major])
        table = tf.reduce_sum(halves * self.coordinates[:, tf.newaxis, n_minor:], 2)
        # Unlike a sum of squares, a quadratic form can round to below zero.
        return tf.reshape(tf.nn.relu(table), [-1, *layer.output_sizes])


def _is_exact_on_a_cpu(layer: QuantumLayer) -> bool:
    """Whether the layer gives plain probabilities, in single precision, from our own engine."""
    is_plain = layer.options.is_ideal and layer.options.gradient == "auto"
    # Overlaps in double precision give a basis with only the digits of single precision.
    is_single = layer.dtype == "float32" and not tf.config.get_visible_devices("GPU")
    return is_plain and is_single and type(layer.engine("vectors")) is VectorEngine


def _principal_axes(states: Array) -> tuple[Array, Array, Array]:
    """The states at length 1, and the rising eigenvalues and the eigenvectors of their overlaps.

    A pivoted Cholesky factor first leaves out the many directions that no state reaches.
    """
    vectors = normalised(states.astype(np.promote_types(states.dtype, float)))
    overlaps = (vectors @ vectors.conj().T).real
    factor, pivots, rank, _ = lapack.dpstrf(overlaps, tol=_UNREACHED**2, lower=True)
    axes, lengths, _ = np.linalg.svd(np.tril(factor)[pivots.argsort(), :rank], full_matrices=False)
    return vectors, lengths[::-1] ** 2, axes[:, ::-1]


def _amplitudes_by_outcome(layer: QuantumLayer) -> Array:
    """A row for each value of the measured qubits, with the indices of its amplitudes."""
    n_qubits, read = len(layer.qubits), layer.program.measured_places
    others = [place for place in range(n_qubits) if place not in read]
    indices = np.arange(2**n_qubits).reshape([2] * n_qubits).transpose(read + others)
    return indices.reshape(2 ** len(read), -1)
