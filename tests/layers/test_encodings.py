import cirq
import numpy as np
import pytest
import tensorflow as tf

import tfq_qcnn as qc


@pytest.mark.parametrize("n_features", [2, 3, 5, 10])
def test_angle_encoding_agrees_with_cirq(n_features):
    features = np.random.default_rng(0).normal(size=n_features)
    qubits = cirq.LineQubit.range(3)
    circuit = cirq.Circuit(
        (cirq.ry, cirq.rz)[j // 3 % 2](x)(qubits[j % 3]) for j, x in enumerate(features)
    )
    np.testing.assert_allclose(
        qc.AngleEncoding(3)(features[None])[0],
        circuit.final_state_vector(qubit_order=qubits),
        atol=1e-6,
    )


def test_amplitude_encoding_scales_flattens_and_pads():
    layer = qc.AmplitudeEncoding(3, constant=2, center=1, spread=[1, 1, 1, 2])
    np.testing.assert_allclose(
        layer(np.array([[[2, 1], [1, 5]]])), np.array([[1, 0, 0, 2, 2, 0, 0, 0]]) / 3, atol=1e-6
    )


def test_amplitude_encoding_refuses_what_has_no_state():
    with pytest.raises(ValueError, match="Use 3 qubits"):
        qc.AmplitudeEncoding(2)(np.ones((1, 5)))
    with pytest.raises(ValueError, match="all zero"):
        qc.AmplitudeEncoding(2)(np.zeros((1, 3)))


@pytest.mark.parametrize("encoding", [qc.AmplitudeEncoding, qc.AngleEncoding])
def test_layers_before_an_encoding_train_and_save(encoding, tmp_path):
    tf.keras.utils.set_random_seed(0)
    images = np.random.default_rng(0).normal(size=(24, 4, 4, 1)).astype(np.float32)
    labels = (images.sum(axis=(1, 2, 3)) > 0).astype(int)
    quantum = qc.ChannelPQC(*qc.circuits.qcnn(3), trainable=False)
    stages = [
        tf.keras.layers.Conv2D(2, 3),
        encoding(3),
        quantum,
        qc.ChannelAttention(trainable=False),
    ]
    model = tf.keras.Sequential([tf.keras.Input((4, 4, 1)), *stages])
    model.compile(tf.keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")
    losses = model.fit(**qc.batches(images, labels), epochs=30, verbose=0).history["loss"]
    assert losses[-1] < losses[0] - 0.05
    model.save(tmp_path / "hybrid.keras")
    for copy in (qc.load_model(tmp_path / "hybrid.keras"), qc.rebuild(model)):
        np.testing.assert_allclose(copy(images), model(images), atol=1e-6)
