import functools

import numpy as np
import pytest

import tfq_qcnn as qc
from tfq_qcnn.physics import FAMILIES, dmrg


def vector(sites):
    return functools.reduce(lambda a, b: np.tensordot(a, b, 1), sites[1:], sites[0][0])[
        ..., 0
    ].ravel()


@pytest.mark.parametrize(
    ("terms", "n_qubits", "point"),
    [
        (FAMILIES["cluster_xx"].terms.values(), 16, [1, 0.5, -0.3]),
        (FAMILIES["cluster_xx"].terms.values(), 12, [1, 0.8, -1.6]),
        (FAMILIES["cluster_xx"].terms.values(), 12, [1, 0, 0.3]),
        (FAMILIES["cluster_zz"].terms.values(), 13, [0.5, 0.5, 3]),
        (FAMILIES["xxz"].terms.values(), 12, [1, -1.5, 0.1]),
        (["XY - YX", "ZZ", "X + 2 I"], 8, [0.7, -1, 0.6]),
    ],
)
def test_dmrg_finds_the_same_state_as_exact_diagonalisation(terms, n_qubits, point):
    found, exact = (
        qc.ground_states([*terms], [point], n_qubits, method=m) for m in ("dmrg", "exact")
    )
    assert found.energies[0] == pytest.approx(exact.energies[0], abs=1e-6)
    assert abs(np.vdot(vector(found.states[0]), exact.states[0])) == pytest.approx(1, abs=1e-4)
    assert found.discarded_weights[0] < 1e-8 and found.energy_changes[0] < 1e-6


@pytest.mark.slow
def test_a_parallel_sweep_of_a_long_chain_has_the_free_fermion_energies(tmp_path):
    fields = [0.5, 0.8, 1.5, 2.0]
    found = qc.ground_states(["-ZZ", "-X"], [[1, h] for h in fields], 30, method="dmrg")
    modes = [
        np.linalg.svd(h * np.eye(30) + np.eye(30, k=1), compute_uv=False).sum() for h in fields
    ]
    np.testing.assert_allclose(-found.energies, modes, atol=1e-6)

    examples = qc.datasets.from_states(found.states, ["ordered", "ordered", "free", "free"])
    qc.datasets.Dataset(examples, examples[:1]).save(tmp_path / "data.npz")
    np.testing.assert_array_equal(
        qc.datasets.load(tmp_path / "data.npz").train.states, found.states
    )


def test_a_state_that_cannot_be_trusted_is_never_returned(monkeypatch):
    critical = (["XX + YY + ZZ"], [[1]], 16)
    with pytest.raises(RuntimeError, match="discards the weight"):
        qc.ground_states(*critical, method="dmrg", max_bond=4)
    monkeypatch.setattr(dmrg, "_MAX_SWEEPS", 2)
    monkeypatch.setattr(dmrg, "_FREE_SWEEPS", 1)
    monkeypatch.setattr(dmrg, "CONVERGED", 1e-15)
    with pytest.raises(RuntimeError, match="did not converge"):
        qc.ground_states(*critical, method="dmrg", max_bond=8, max_discarded=1e-12)
