import functools

import cirq
import numpy as np
import pytest
import quimb.tensor as qtn
import tensorflow as tf
from reference import assert_agrees_with_cirq, random_layer

import tfq_qcnn as qc
from tfq_qcnn.engines import networks as mps
from tfq_qcnn.states import as_batch


def random_mps(n_qubits, count, dtype="complex128", bond=4):
    """A padded batch in no canonical form, and the same states as vectors."""
    states = [
        qtn.MPS_rand_state(n_qubits, bond - seed % 2, dtype=dtype, seed=seed)
        for seed in range(count)
    ]
    return as_batch(states)[1], np.array([state.to_dense().ravel() for state in states])


@pytest.fixture
def truncating(monkeypatch):
    monkeypatch.setattr(mps, "MOST_MULTIPLICATIONS", 0)


@pytest.mark.parametrize("n_qubits", [2, 5, 8])
def test_random_circuits_agree_with_cirq(n_qubits):
    padded, vectors = random_mps(n_qubits, 2)
    assert_agrees_with_cirq(random_layer(n_qubits, 3 * n_qubits, n_qubits), vectors, padded)


@pytest.mark.parametrize("n_qubits", [3, 8])
def test_truncated_random_circuits_agree_with_cirq(n_qubits, truncating):
    padded, vectors = random_mps(n_qubits, 2)
    assert_agrees_with_cirq(
        random_layer(n_qubits, 3 * n_qubits, n_qubits, tolerance=1e-6), vectors, padded
    )


def table_and_gradient(layer, inputs):
    with tf.GradientTape() as tape:
        table = layer(inputs)
        loss = -tf.reduce_mean(tf.math.log(table[:, 0, 0]))
    return table.numpy(), tape.gradient(loss, layer.trainable_weights)[0].numpy()


@pytest.mark.parametrize(("n_qubits", "most_bytes"), [(12, 2**20), (16, mps.MOST_BYTES)])
def test_qcnns_agree_with_the_state_vector_engine(n_qubits, most_bytes, monkeypatch):
    monkeypatch.setattr(mps, "MOST_BYTES", most_bytes)
    layer = qc.ChannelPQC(*qc.circuits.qcnn(n_qubits, n_targets=2, attention=2), seed=0)
    padded, vectors = random_mps(n_qubits, 3, "float64")
    (table, gradient), (expected, slope) = (
        table_and_gradient(layer, x) for x in (1e-7 * padded, vectors)
    )
    np.testing.assert_allclose(table, expected, atol=1e-5)
    np.testing.assert_allclose(gradient, slope, atol=1e-4)
    assert not layer.truncation_errors(padded).any()


def test_the_error_estimate_bounds_the_error_and_stays_under_the_tolerance(truncating):
    layer = qc.ChannelPQC(*qc.circuits.qcnn(14), seed=0, tolerance=0.1)
    padded, vectors = random_mps(14, 2)
    errors = abs(layer(padded) - layer(vectors)).numpy().max(axis=(1, 2))
    estimates = layer.truncation_errors(padded)
    assert ((errors > 1e-6) & (errors < estimates) & (estimates < 0.1)).all()


def test_a_truncation_that_cannot_keep_its_tolerance_is_refused(truncating, monkeypatch):
    monkeypatch.setattr(mps.truncation, "MAX_BOND", 4)
    with pytest.raises(ValueError, match="more than the tolerance"):
        qc.ChannelPQC(*qc.circuits.qcnn(10))(random_mps(10, 1)[0])
    with pytest.raises(ValueError, match="Read fewer qubits"):
        qc.ChannelPQC(*qc.circuits.qcnn(12, attention=11))(random_mps(12, 1)[0])


@pytest.mark.parametrize(("n_qubits", "units"), [(9, 1), (15, 1), (27, 2)])
def test_the_exact_qcnn_acts_as_its_authors_wrote_it(n_qubits, units):
    circuit, readout = qc.circuits.exact_qcnn(n_qubits, units)
    active, literal = sorted(circuit.all_qubits()), cirq.Circuit()
    for _ in range(units):
        left, kept, right = active[0::3], active[1::3], active[2::3]
        literal.append(
            map(cirq.CZ, row[i::2], row[i + 1 :: 2]) for row in (active, kept) for i in (0, 1)
        )
        literal.append([cirq.H.on_each(left + right), map(cirq.TOFFOLI, left, right, kept)])
        literal.append([map(cirq.SWAP, right, left[1:]), map(cirq.CZ, left + right, kept + kept)])
        active = kept
    literal.append(cirq.H(readout[1]))
    # Near the cluster state, where the table is far from uniform.
    site = np.einsum("lp,pr->lpr", [[1, 1], [1, -1]], np.eye(2))
    states = site + np.random.default_rng(0).normal(0, 0.4, (3, n_qubits, 2, 2, 2))
    ours, theirs = (qc.ChannelPQC(c, [], readout)(states) for c in (circuit, literal))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("units", [1, 3])
def test_the_exact_qcnn_on_a_long_cluster_state_with_errors(units):
    site = np.einsum("lp,pr->lpr", [[1, 1], [1, -1]], np.eye(2))
    chain = np.array([site] * 81)
    chain[-1, :, :, 0] = chain[-1].sum(axis=2)
    flipped, broken = chain.copy(), chain.copy()
    flipped[[20, 40, 61]] = chain[[20, 40, 61], :, ::-1]
    broken[40] *= np.array([1, -1])[:, None]
    circuit, readout = qc.circuits.exact_qcnn(81, units)
    table = qc.ChannelPQC(circuit, [], readout)(np.array([chain, flipped, broken])).numpy()
    np.testing.assert_allclose(table[:, 0] @ [1, -1, -1, 1, -1, 1, 1, -1], [1, 1, -1], atol=1e-5)


@pytest.mark.parametrize("truncated", [False, True])
def test_a_classifier_trains_saves_and_serves_at_any_bond(truncated, request, tmp_path):
    if truncated:
        request.getfixturevalue("truncating")
    padded, vectors = random_mps(4, 4)
    model = qc.qcnn_classifier(4, inputs="mps", seed=0, tolerance=1e-6)
    model.compile(tf.keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    twin = qc.rebuild(model, inputs="vectors")
    losses = [
        m.fit(x, [0, 1, 0, 1], 3, epochs=2, verbose=0).history["loss"]
        for m, x in ((model, padded), (twin, vectors))
    ]
    np.testing.assert_allclose(*losses, rtol=1e-2)
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "served"))
    served, loaded = (
        tf.saved_model.load(str(tmp_path / "served")),
        qc.load_model(tmp_path / "model.keras"),
    )
    padded, vectors = random_mps(4, 3, bond=2)
    for output in (served.serve(padded.astype(np.complex64)), loaded.predict(padded, verbose=0)):
        np.testing.assert_allclose(output, qc.rebuild(model, inputs="vectors")(vectors), atol=1e-4)


def test_bad_matrix_product_states():
    layer, (padded, _) = qc.ChannelPQC(*qc.circuits.qcnn(4)), random_mps(4, 2)
    with pytest.raises(ValueError, match=r"\(batch, 4, bond, 2, bond\)"):
        layer(padded[:, :3])
    with pytest.raises(ValueError, match="without noise"):
        qc.ChannelPQC(*qc.circuits.qcnn(4), noise=cirq.depolarize(0.1))(padded)
    padded[1, 2] = 0
    with pytest.raises(ValueError, match="state 1"):
        layer(padded)
    assert np.isnan(tf.function(layer)(padded)[1]).all()


@pytest.mark.parametrize("decay", [0.1, 1])
def test_states_too_wide_to_contract_are_narrowed_if_that_keeps_the_tolerance(decay, monkeypatch):
    layer = qc.ChannelPQC(*qc.circuits.qcnn(8, depth=1), seed=0, tolerance=1e-3)
    padded = (
        np.random.default_rng(0).normal(size=(2, 8, 8, 2, 8, 2)) @ [1, 1j] * decay ** np.arange(8)
    )
    vectors = functools.reduce(
        lambda a, b: np.einsum("b...l,blpr->b...pr", a, b), padded.swapaxes(0, 1)
    )
    expected = layer(vectors[:, 0, ..., 0].reshape(2, -1))
    monkeypatch.setattr(mps, "NARROW_BOND", 6)
    monkeypatch.setattr(
        mps, "MOST_MULTIPLICATIONS", layer.engine("mps")._network.order(6).multiplications
    )
    np.testing.assert_allclose(layer(padded), expected, atol=1e-3)
    assert 0 < layer.truncation_errors(padded).max() < 1e-3
