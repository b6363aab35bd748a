import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

import tfq_qcnn as qc

TABLE = np.random.default_rng(0).dirichlet(np.ones(16), 5).reshape(5, 4, 4).astype(np.float32)


def randomised(head):
    head(TABLE)
    head.set_weights([np.random.default_rng(1).normal(size=w.shape) for w in head.get_weights()])
    return head(TABLE), *head.get_weights()


def test_plain_is_eq_1():
    np.testing.assert_allclose(qc.PlainHead()(TABLE), TABLE.sum(axis=1), atol=1e-6)


def test_attention_is_eq_4():
    output, weights = randomised(qc.ChannelAttention())
    logits = np.einsum("k,bki->bi", weights, TABLE / TABLE.sum(axis=2, keepdims=True))
    np.testing.assert_allclose(output, softmax(logits, axis=1), atol=1e-6)


def test_dense_is_eq_8_with_twenty_weights():
    output, kernel, bias = randomised(qc.DenseHead())
    assert kernel.size + bias.size == 20
    np.testing.assert_allclose(
        output, softmax(TABLE.sum(axis=1) @ kernel + bias, axis=1), atol=1e-6
    )


def test_temperature_is_attention_on_channels_that_tell_nothing():
    independent = TABLE.sum(axis=2)[:, :, None] * TABLE.sum(axis=1)[:, None]
    np.testing.assert_allclose(
        qc.TemperatureHead()(TABLE), qc.ChannelAttention()(independent), atol=1e-6
    )


@pytest.mark.parametrize("shots", [None, 10])
@pytest.mark.parametrize(
    "kind", [qc.PlainHead, qc.ChannelAttention, qc.DenseHead, qc.TemperatureHead]
)
def test_empty_entries_keep_values_and_gradients_finite(kind, shots):
    head, table = kind(3, shots=shots), tf.constant([[[0.0, 0, 0, 0], [0, 0, 0, 1]]])
    with tf.GradientTape() as tape:
        tape.watch(table)
        output = head(table)
        loss = -tf.math.log(output[0, 0])
    assert output.shape == (1, 3) and np.sum(output) == pytest.approx(1)
    assert all(
        np.isfinite(g).all() for g in [loss, *tape.gradient(loss, [table, *head.trainable_weights])]
    )


@pytest.mark.parametrize(("shots", "rounding"), [(None, 0), (None, 5e-8), (100, 0)])
def test_an_empty_channel_favours_no_class(shots, rounding):
    head, table = qc.ChannelAttention(shots=shots), np.float32([[[rounding, 0], [0.3, 0.7]]])
    before = head(table)
    head.set_weights([np.array([50.0, 1.0])])
    np.testing.assert_array_equal(head(table), before)


def test_shots_shrink_a_channel_by_its_count_and_vanish_in_the_limit():
    logits = np.array([1 / (1 + 4), 9 / (9 + 4)])
    np.testing.assert_allclose(
        qc.ChannelAttention(shots=10)(np.float32([[[0.1, 0], [0, 0.9]]])),
        [softmax(logits)],
        atol=1e-6,
    )
    np.testing.assert_allclose(
        qc.ChannelAttention(shots=10**8)(TABLE), qc.ChannelAttention()(TABLE), atol=1e-6
    )


def test_bad_tables():
    with pytest.raises(ValueError, match="Reshape"):
        qc.ChannelAttention()(TABLE.reshape(5, 16))
    with pytest.raises(ValueError, match="more target qubits"):
        qc.ChannelAttention(5)(TABLE)
