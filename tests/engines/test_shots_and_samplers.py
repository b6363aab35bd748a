import cirq
import numpy as np
import pytest
import scipy.stats
import sympy
import tensorflow as tf
from reference import (
    assert_agrees_with_cirq,
    cirq_table,
    needs_qsim,
    needs_tfq,
    random_layer,
    random_states,
)

import tfq_qcnn as qc
from tfq_qcnn.circuits import prepare_state

STATES = random_states(3, 2)
NETWORK = qc.circuits.qcnn(3, convolution="ry_cz", depth=1, shared=True)


class Recorder(cirq.Simulator):
    """A sampler that notes the circuits and shots of each batch."""

    def __init__(self):
        super().__init__(seed=0)
        self.batches = []

    def run_batch(self, programs, params_list, repetitions):
        count = sum(map(len, params_list))
        self.batches.append((count, count * repetitions))
        return super().run_batch(programs, params_list, repetitions)


@pytest.mark.parametrize("shots", [7, 100, 10**6])
def test_shots_are_one_multinomial_sample(shots):
    layer = qc.ChannelPQC(*NETWORK, shots=shots, seed=0, dtype="float64")
    counts = layer(np.tile(STATES[:1], (4000, 1))).numpy().reshape(4000, -1) * shots
    chances = cirq_table(layer, STATES[:1]).ravel()
    np.testing.assert_allclose(counts, counts.round(), atol=1e-6)
    assert (counts.round().sum(axis=1) == shots).all()
    assert scipy.stats.chisquare(counts.sum(axis=0), 4000 * shots * chances).pvalue > 1e-3
    np.testing.assert_allclose(
        np.cov(counts.T) / shots, np.diag(chances) - np.outer(chances, chances), atol=0.02
    )


@pytest.mark.parametrize("jit_compile", [False, True])
def test_shots_are_seeded_fresh_and_keep_the_exact_gradient(jit_compile):
    def run(**options):
        layer = qc.ChannelPQC(*NETWORK, seed=0, **options)

        @tf.function(jit_compile=jit_compile)
        def step():
            with tf.GradientTape() as tape:
                table = layer(STATES)
                first = table[:, 0, 0]
            return table, tape.gradient(first, layer.trainable_weights)[0]

        return [part.numpy() for _ in range(2) for part in step()]

    table, gradient, later, _ = run(shots=1000)
    np.testing.assert_array_equal(table, run(shots=1000)[0])
    assert (table != later).any()
    np.testing.assert_allclose(gradient, run()[1], atol=1e-6)


def test_a_model_with_shots_is_served_with_fresh_shots(tmp_path):
    model = qc.qcnn_classifier(3, head="plain", shots=1000, seed=0)
    model.export(str(tmp_path))
    served = tf.saved_model.load(str(tmp_path))
    first, second = (served.serve(STATES.astype(np.complex64)).numpy() for _ in range(2))
    assert (first != second).any()
    np.testing.assert_allclose(first, qc.rebuild(model, shots=None)(STATES), atol=0.06)


@pytest.mark.parametrize("options", [{}, {"backend": cirq.Simulator(seed=0), "shots": 200_000}])
def test_readout_error(options):
    layer = qc.ChannelPQC(*NETWORK, readout_error=(0.05, 0.2), seed=0, **options)
    confusion = np.array([[0.95, 0.05], [0.2, 0.8]])
    expected = np.einsum("bij,ik,jl->bkl", cirq_table(layer, STATES), confusion, confusion)
    np.testing.assert_allclose(layer(STATES), expected, atol=5e-3 if options else 1e-6)


@pytest.mark.parametrize("noise", [cirq.depolarize(0.02), cirq.amplitude_damp(0.05)])
def test_noise_and_its_gradient_agree_with_cirqs_density_matrices(noise):
    a, b, c = cirq.LineQubit.range(3)
    s, t = sympy.symbols("s t")
    # The control is read in the X basis, where a two-term shift of a controlled rotation fails.
    circuit = cirq.Circuit(
        cirq.H(a),
        cirq.rx(s)(b).controlled_by(a),
        cirq.ISWAP(b, c) ** (s * t),
        cirq.H(a),
        cirq.Y(b) ** t,
    )
    circuit.append((cirq.ISWAP(b, c) ** t).controlled_by(a))
    layer = qc.ChannelPQC(circuit, [a], [b], noise=noise, seed=0)
    assert_agrees_with_cirq(layer, STATES, noise=noise)
    np.testing.assert_allclose(
        qc.ChannelPQC.from_config(layer.get_config())(STATES), layer(STATES), atol=1e-6
    )


@pytest.mark.parametrize("seed", range(3))
def test_parameter_shifts_are_exact_on_random_circuits(seed):
    assert_agrees_with_cirq(random_layer(3, 8, seed, noise=cirq.NO_NOISE), STATES[:1])


def test_noisy_shots_agree_with_the_density_matrix_and_follow_the_seed():
    noise = cirq.amplitude_damp(0.1)
    layer, twin = (qc.ChannelPQC(*NETWORK, noise=noise, shots=20_000, seed=1) for _ in range(2))
    table = layer(STATES)
    np.testing.assert_allclose(table, cirq_table(layer, STATES, noise=noise), atol=0.015)
    np.testing.assert_array_equal(table, twin(STATES))


@needs_qsim
def test_qsim_as_a_sampler():
    import qsimcirq

    layer = random_layer(3, 8, 0, backend=qsimcirq.QSimSimulator(seed=0), shots=100_000)
    assert_agrees_with_cirq(layer, STATES[:1], atol=0.01, slope_atol=0.03)


def test_fit_on_a_sampler_states_its_cost_and_batches_its_circuits(caplog, tmp_path):
    sampler = Recorder()
    model = qc.qcnn_classifier(circuit=NETWORK, backend=sampler, shots=2000, seed=0)
    model.compile(tf.keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy")
    losses = model.fit(
        [prepare_state(state) for state in STATES], [0, 1], epochs=3, verbose=0
    ).history["loss"]
    circuits, shots = np.sum(sampler.batches, axis=0)
    assert f"up to {circuits:,} circuits, {shots:,} shots" in caplog.text
    assert len(sampler.batches) == 6 and losses[-1] < losses[0]

    model.save(tmp_path / "model.keras")
    assert qc.load_model(tmp_path / "model.keras").quantum.options.backend == "auto"
    with pytest.raises(ValueError, match="cannot hold a sampler"):
        model.export(str(tmp_path / "served"))


@pytest.mark.parametrize("gradient", ["shift", "noiseless"])
def test_a_clean_model_can_be_fine_tuned_under_noise(gradient):
    model = qc.qcnn_classifier(circuit=NETWORK, seed=0)
    model.compile(tf.keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy")
    noisy = qc.rebuild(model, noise=cirq.amplitude_damp(0.02), gradient=gradient)
    noisy.head.trainable = False
    losses = noisy.fit(STATES, [0, 1], epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0] != model.evaluate(STATES, [0, 1], verbose=0)
    sampled = qc.rebuild(noisy, backend=cirq.Simulator(), shots=10)
    assert (sampled.quantum.cost(1, training=True)[0] == 1) == (gradient == "noiseless")


@needs_tfq
def test_a_sampler_takes_tfq_tensors():
    layer = qc.ChannelPQC(*NETWORK, backend=cirq.Simulator(seed=0), shots=100_000, seed=0)
    np.testing.assert_allclose(
        layer(qc.circuit_tensor(STATES)), cirq_table(layer, STATES), atol=0.01
    )


@pytest.mark.parametrize(
    "options", [{"noise": cirq.bit_flip(0)}, {"backend": cirq.Simulator(seed=0), "shots": 10}]
)
def test_gradients_reach_the_layers_before_the_circuit(options):
    def slope(**options):
        states = tf.constant(STATES)
        with tf.GradientTape() as tape:
            tape.watch(states)
            first = qc.ChannelPQC(*NETWORK, seed=0, **options)(states)[:, 0, 0]
        return tape.gradient(first, states).numpy()

    np.testing.assert_allclose(slope(**options), slope(), atol=1e-5)


def test_a_sampler_refuses_second_derivatives():
    layer = qc.ChannelPQC(*NETWORK, backend=cirq.Simulator(), shots=10)
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            loss = layer(STATES)[0, 0, 0] ** 2
        slope = inner.gradient(loss, layer.trainable_weights)
    with pytest.raises(ValueError, match="no second derivative"):
        outer.gradient(slope, layer.trainable_weights)
