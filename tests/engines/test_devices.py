"""No GPU is needed to see which products a graph would give one."""

import re

import cirq
import numpy as np
import pytest
import tensorflow as tf
from reference import assert_agrees_with_cirq, random_layer, random_states

import tfq_qcnn as qc
from tfq_qcnn.engines import devices

STATES = random_states(5, 3).astype(np.complex64)
DENSITIES = STATES[:, :, None] * STATES[:, None].conj()
CHAINS = np.random.default_rng(0).normal(size=(3, 5, 2, 2, 2)).astype(np.complex64)


def assert_full_precision(function, *inputs):
    text = tf.function(function, jit_compile=True).experimental_get_compiler_ir(*inputs)("hlo")
    products = re.findall(r"= (?:f32|c64)\S* (?:dot|convolution)\(.*", text)
    assert products and all("{highest,highest}" in product for product in products)


@pytest.fixture
def gpu(monkeypatch, request):
    """Products this small are summed entry by entry, so by default all are treated as large."""
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: ["a GPU"])
    monkeypatch.setattr(devices, "_FEW_PRODUCTS", getattr(request, "param", 0))


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (STATES, {"head": "dense", "shots": 10, "readout_error": 0.1}),
        (STATES, {"noise": cirq.depolarize(0.01), "depth": 1}),
        (DENSITIES, {"inputs": "densities"}),
        (CHAINS, {"inputs": "mps", "depth": 1}),
    ],
)
def test_beside_a_gpu_every_product_of_a_step_has_full_precision(inputs, options, gpu):
    model = qc.qcnn_classifier(5, seed=0, **options)

    def step(inputs):
        with tf.GradientTape() as tape:
            first = model(inputs, training=True)[:, 0]
        return tape.gradient(first, model.trainable_weights)

    assert_full_precision(step, inputs)


@pytest.mark.parametrize("gpu", [0, 2**23], indirect=True)
def test_that_program_agrees_with_cirq(gpu):
    assert_agrees_with_cirq(random_layer(5, 20, 0), STATES)


def test_a_model_traced_on_a_cpu_stays_there_unless_it_is_exported_for_any_device(tmp_path):
    model = qc.qcnn_classifier(5, head="dense", seed=0)
    graph = tf.function(model).get_concrete_function(tf.constant(STATES)).graph
    assert {op.device for op in graph.get_operations() if "MatMul" in op.type} == {"/device:CPU:*"}
    model.export(str(tmp_path))
    served = tf.saved_model.load(str(tmp_path))
    assert_full_precision(lambda states: served.serve(states), STATES)
    compiled = tf.function(lambda states: served.serve(states), jit_compile=True)
    np.testing.assert_allclose(compiled(STATES), model(STATES), atol=1e-5)
