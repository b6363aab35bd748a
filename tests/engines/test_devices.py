"""No GPU is needed to see which products a graph would give one."""

import functools
import re

import cirq
import numpy as np
import pytest
import sympy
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


@pytest.mark.slow
def test_features_give_one_result_with_and_without_xla_and_once_exported(tmp_path):
    qubits, symbols = cirq.LineQubit.range(3), sympy.symbols("x:3")
    encoding = cirq.Circuit(cirq.rx(x)(qubit) for x, qubit in zip(symbols, qubits))
    model = qc.qcnn_classifier(3, encoding=encoding, depth=1, seed=0)
    features = tf.random.stateless_normal([4, 3], [0, 0])
    model.export(str(tmp_path / "exported"))
    module = tf.Module()
    module.serve = tf.function(lambda rows: model(rows), autograph=False)
    module.held = list(module.serve.get_concrete_function(features).variables)
    tf.saved_model.save(module, str(tmp_path / "saved"))

    def with_slopes(function):
        with tf.GradientTape() as tape:
            tape.watch(features)
            first = function(features)[:, :1]
        return tf.concat([first, tape.gradient(first, features)], 1)

    expected = with_slopes(model)
    compiled = tf.function(with_slopes, jit_compile=True, autograph=False)
    np.testing.assert_allclose(compiled(model), expected, atol=1e-4)
    for name in ("exported", "saved"):
        served = tf.saved_model.load(str(tmp_path / name))
        compiled = tf.function(functools.partial(served.serve), jit_compile=True, autograph=False)
        for function in (served.serve, compiled):
            np.testing.assert_allclose(function(features)[:, 0], expected[:, 0], atol=1e-5)
