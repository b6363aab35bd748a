import tracemalloc

import numpy as np
import pytest
import tensorflow as tf
from reference import python

import tfq_qcnn as qc
from tfq_qcnn.models.ensembles import Ensemble
from tfq_qcnn.models.steps import Training
from tfq_qcnn.states.partners import Forms

DATA = qc.datasets.sweep("ising", 6, {"J": 1, "h": np.linspace(0.1, 2, 12)}, window=3)


def trained(seeds, settings, **options):
    models = [qc.qcnn_classifier(3, inputs="densities", seed=s, **options) for s in seeds]
    rows = [(np.arange(12), np.arange(0))] * len(seeds)
    return Ensemble(models, DATA.states, np.asarray(DATA.labels)).fit(rows, settings)


@pytest.mark.parametrize("shots", [None, 20])
def test_a_seed_ends_among_others_as_it_does_alone(shots):
    settings, options = Training(epochs=5, batch_size=5), {"shots": shots, "head": "evidence"}
    together, (alone,) = trained([0, 1, 2], settings, **options), trained([1], settings, **options)
    np.testing.assert_allclose(together[1]["loss"], alone["loss"], rtol=1e-3)
    assert together[0]["loss"] != together[1]["loss"]


class HalfFixed(qc.Head):
    fixed = ("gain",)

    def initial_weights(self, n_channels, n_outcomes, n_classes):
        return {"gain": 5.0, "bias": [0.0] * n_classes}

    def logits(self, table, shots, gain, bias):
        return gain * tf.reduce_sum(table, 1) + bias


@pytest.mark.parametrize("options", [{"partners": False}, {}, {"head": HalfFixed}])
def test_the_steps_are_those_of_keras(options):
    model = qc.qcnn_classifier(3, inputs="densities", seed=0, **options)
    model.compile(tf.keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")
    expected = model.fit(DATA.states, DATA.labels, epochs=6, verbose=0).history["loss"]
    (found,) = trained([0], Training(epochs=6, schedule="constant"), **options)
    np.testing.assert_allclose(found["loss"], expected, rtol=1e-3)


@pytest.mark.parametrize("twist", [0, 0.3j])
def test_a_basis_of_similar_states_trains_as_the_states_do(twist):
    random = np.random.default_rng(0)
    places, shapes = np.linspace(0, 1, 600), random.normal(size=(2, 256))
    states = np.exp(np.outer(places, shapes[0] + twist * shapes[1]))
    states, labels = states.astype("complex64" if twist else "float32"), (places > 0.5).astype(int)
    plain, keras, own = (qc.qcnn_classifier(8, n_attention=2, seed=0) for _ in range(3))

    span = own.quantum.span_of(states, 600, 60)
    assert span.coordinates.shape[1] < 20
    np.testing.assert_allclose(own.quantum(span), own.quantum(states), atol=2e-6)
    assert own.quantum.span_of(random.normal(size=(600, 256)), 600, 60) is None

    def history(model, epochs, **options):
        model.compile(tf.keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")
        fitted = model.fit(states, labels, batch_size=600, epochs=epochs, verbose=0, **options)
        return fitted.history["loss"][:4]

    # So few epochs do not pay for a basis.
    expected = history(plain, 4)
    found = history(keras, 60, class_weight={0: 1, 1: 1}, validation_data=(states[:8], labels[:8]))
    np.testing.assert_allclose(found, expected, rtol=1e-3)
    settings = Training(epochs=60, schedule="constant", batch_size=None)
    (found,) = Ensemble([own], states, labels).fit([(np.arange(600), np.arange(0))], settings)
    np.testing.assert_allclose(found["loss"][:4], expected, rtol=1e-3)


def test_partners_take_memory_in_proportion_to_the_data():
    peaks = []
    for copies in (100, 400):
        states, labels = np.tile(DATA.states, (copies, 1, 1)), np.tile(DATA.labels, copies)
        tracemalloc.start()
        assert Forms.of(states, labels, partners=True).has_partners
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 4.5 * peaks[0]


def test_keras_fit_learns_numbers_of_any_unit():
    model = qc.qcnn_classifier(3, ["field"], inputs="densities", head="regression", seed=0)
    fields = 1000 + 50 * DATA.couplings[:, 1]
    model.compile(tf.keras.optimizers.Adam(0.03), "mse")
    model.fit(DATA.states, fields, epochs=200, verbose=0)
    assert abs(model.predict(DATA.states, verbose=0)[:, 0] - fields).mean() < 6


@pytest.mark.slow
def test_two_mirrored_devices_give_the_result_of_one(tmp_path):
    code = """
import numpy as np, tensorflow as tf, tfq_qcnn as qc
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
data, weights = qc.datasets.sweep("ising", 4, {"J": 1, "h": np.linspace(0.1, 2, 16)}), []
for strategy in (tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])):
    with strategy.scope():
        model = qc.qcnn_classifier(4, seed=0)
        model.compile(tf.keras.optimizers.SGD(0.001), "sparse_categorical_crossentropy")
    before = model.get_weights()[0]
    model.fit(data.states, data.labels, epochs=3, batch_size=8, verbose=0)
    weights.append(model.get_weights()[0] - before)
print(abs(weights[0] - weights[1]).max() / abs(weights[0]).max())
"""
    assert float(python(code, tmp_path)) < 1e-3


def test_states_of_exactly_few_dimensions_have_no_minor_axes():
    random, layer = np.random.default_rng(0), qc.qcnn_classifier(8, seed=0).quantum
    states = np.float32(random.normal(size=(600, 5)) @ random.normal(size=(5, 256)))
    span = layer.span_of(states, 600, 60)
    assert (len(span.minor), len(span.major)) == (0, 5)
    np.testing.assert_allclose(layer(span), layer(states), atol=2e-6)
