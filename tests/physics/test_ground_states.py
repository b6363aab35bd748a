import dataclasses

import cirq
import numpy as np
import openfermion as of
import pytest
from reference import python

import tfq_qcnn as qc
from tfq_qcnn.physics import FAMILIES, exact, lanczos, pauli_term


def matrices(terms, n_qubits):
    terms = [pauli_term(term, n_qubits) if isinstance(term, str) else term for term in terms]
    return np.array([of.get_sparse_operator(term, n_qubits).toarray() for term in terms])


def assert_ground_states(terms, couplings, n_qubits, dense=None):
    found = qc.ground_states(terms, couplings, n_qubits)
    hamiltonians = np.tensordot(couplings, matrices(terms, n_qubits) if dense is None else dense, 1)
    np.testing.assert_allclose(found.energies, np.linalg.eigvalsh(hamiltonians)[:, 0], atol=1e-8)
    applied = np.einsum("pij,pj->pi", hamiltonians, found.states)
    np.testing.assert_allclose(applied, found.energies[:, None] * found.states, atol=1e-7)
    np.testing.assert_allclose(np.linalg.norm(found.states, axis=1), 1)
    return found


@pytest.mark.parametrize("n_qubits", [3, 6, 8, 9])
@pytest.mark.parametrize("name", FAMILIES)
def test_families_agree_with_dense_diagonalisation(name, n_qubits):
    terms = FAMILIES[name].operators(n_qubits)
    rng = np.random.default_rng(n_qubits)
    # Whole numbers hit the degenerate points.
    couplings = np.r_[
        rng.normal(size=(3, len(terms))),
        rng.integers(-1, 2, (6, len(terms))),
        np.zeros((1, len(terms))),
    ]
    assert np.isrealobj(assert_ground_states(terms, couplings, n_qubits).states)


@pytest.mark.parametrize("seed", range(25))
def test_random_pauli_sums_with_any_symmetries(seed):
    rng = np.random.default_rng(seed)
    n_qubits = rng.integers(1, 9)

    def string():
        letters = rng.choice(list("IIXYZ"), n_qubits)
        return of.QubitOperator(
            [(i, str(p)) for i, p in enumerate(letters) if p != "I"], rng.normal()
        )

    terms = [
        sum((string() for _ in range(rng.integers(1, 7))), of.QubitOperator()) for _ in range(2)
    ]
    assert_ground_states(terms, rng.normal(size=(3, 2)), n_qubits)


@pytest.mark.parametrize("terms", [["-ZZ", "-X", "-XX"], ["ZXZ", "-X", "ZZ"], ["YY", "-XX", "-X"]])
def test_points_with_and_without_a_positive_ground_state(terms):
    couplings = np.random.default_rng(0).normal(0.5, 1, (24, 3))
    states = assert_ground_states(terms, couplings, 8).states
    hamiltonians = np.tensordot(couplings, matrices(terms, 8).real, 1)
    sign_free = ((hamiltonians * (1 - np.eye(256))) <= 0).all(axis=(1, 2))
    assert 0 < sign_free.sum() < len(couplings)
    np.testing.assert_allclose(abs(states[sign_free].sum(1)), abs(states[sign_free]).sum(1))


@pytest.mark.parametrize("n_bytes", [0, 2**17])
def test_replayed_krylov_vectors_equal_the_kept_ones(n_bytes, monkeypatch):
    terms, points = FAMILIES["cluster_zz"].operators(9), np.random.default_rng(1).random((6, 3))
    states = qc.ground_states(terms, points, 9).states
    monkeypatch.setattr(lanczos, "_KEPT_BYTES", n_bytes)
    np.testing.assert_allclose(qc.ground_states(terms, points, 9).states, states, atol=1e-12)


def test_the_exactly_solved_line_of_the_ternary_model():
    g = np.array([-0.7, 0.2, 0.6])
    terms = qc.physics.Family(FAMILIES["cluster_zz"].terms, periodic=True).operators(12)
    found = qc.ground_states(terms, np.c_[(g - 1) ** 2, (1 + g) ** 2, 2 * (1 - g**2)], 12)
    np.testing.assert_allclose(found.energies / 12, -2 * (1 + g**2), atol=1e-9)


def test_a_long_ising_chain_has_the_free_fermion_energy():
    modes = np.linalg.svd(0.9 * np.eye(16) + np.eye(16, k=1), compute_uv=False)
    assert qc.ground_states(["-ZZ", "-X"], [[1, 0.9]], 16).energies[0] == pytest.approx(
        -modes.sum(), abs=1e-8
    )


def test_fermions_and_cirq_sums():
    hops = [of.FermionOperator(f"{i}^ {i + 1}", 1j) for i in range(6)]
    hopping = sum((hop + of.hermitian_conjugated(hop) for hop in hops), of.FermionOperator())
    levels = 2 * np.cos(np.pi * np.arange(1, 8) / 8)
    assert qc.ground_states([hopping], [[1]], 7).energies[0] == pytest.approx(
        levels[levels < 0].sum()
    )

    a, b, c = cirq.GridQubit.rect(1, 3)
    terms = [cirq.X(a) * cirq.Y(b) + 0.5 * cirq.Z(c), cirq.Z(a) * cirq.X(c)]
    assert_ground_states(
        terms, [[1, 0.3]], 3, [cirq.PauliSum.wrap(t).matrix([a, b, c]) for t in terms]
    )


DEGENERATE = [
    ("cluster_xx", [[1, 0, -1.3], [1, 0, -0.4], [1, 0, 0.0], [1, 0, 0.7]], [0, 1e-2, 0]),
    ("cluster_zz", [[4, 0, 0], [0, 0, 4], [3, 0, 1], [1, 0, 3]], [5e-2] * 3),
]


@pytest.mark.parametrize(("name", "points", "step"), DEGENERATE)
def test_degenerate_states_are_symmetric_and_continuous(name, points, step):
    terms = FAMILIES[name].operators(9)
    states = qc.ground_states(terms, points, 9).states
    np.testing.assert_allclose(abs(np.sum(states * states[:, ::-1], axis=1)), 1, atol=1e-9)
    neighbours = qc.ground_states(terms, np.add(points, step), 9).states
    assert (abs(np.sum(states * neighbours, axis=1)) > 0.995).all()


@pytest.mark.parametrize(("name", "points", "step"), DEGENERATE)
def test_states_depend_on_neither_order_nor_solver_nor_threads(name, points, step, monkeypatch):
    terms, points = FAMILIES[name].operators(9), np.r_[points, np.add(points, 0.3)]
    states = qc.ground_states(terms, points, 9).states
    np.testing.assert_allclose(
        qc.ground_states(terms, points[::-1], 9).states[::-1], states, atol=1e-9
    )
    for setting, value in (("_BATCH_ELEMENTS", 1), ("_DENSE", 512)):
        monkeypatch.setattr(exact, setting, value)
        np.testing.assert_allclose(qc.ground_states(terms, points, 9).states, states, atol=1e-5)


def test_tiny_couplings_are_not_dropped():
    found = qc.ground_states(["1e-10 Z"], np.float32([[1e-5]]), 3)
    assert found.energies[0] == pytest.approx(-3e-15, rel=1e-6, abs=0) and abs(
        found.states[0, -1]
    ) == pytest.approx(1)


@pytest.mark.parametrize(
    ("terms", "couplings", "n_qubits", "message"),
    [
        ([of.QubitOperator("X0", 1j)], [[1]], 2, "not Hermitian"),
        ([of.FermionOperator("0^ 1")], [[1]], 2, "not Hermitian"),
        (["X"], [[1j]], 2, "real couplings"),
        (["X"], [[np.nan]], 2, "finite"),
        (["X", "Z"], [1, 2], 2, "one point a row"),
        ([of.QubitOperator("X5")], [[1]], 2, "qubit 5"),
        (["ZXQ"], [[1]], 4, "cannot read"),
        (["ZXZ"], [[1]], 2, "at least 3 qubits"),
        (["Z0 Z0"], [[1]], 2, "different sites"),
        (["X"], [[1]], 45, "memory"),
    ],
)
def test_bad_input(terms, couplings, n_qubits, message):
    with pytest.raises(ValueError, match=message):
        qc.ground_states(terms, couplings, n_qubits)


@pytest.mark.parametrize(
    "text", ["Z0 X1", "z0x1", "Z0*X1", " +1.0 * Z_0 X_1", "ZX", "z x", "2 ZX - ZX"]
)
def test_patterns_as_people_type_them(text):
    assert pauli_term(text, 2) == of.QubitOperator("Z0 X1")


def test_patterns_wrap_and_follow_bonds():
    assert pauli_term("ZIZ", 4, periodic=True) == of.QubitOperator("2 [Z0 Z2] + 2 [Z1 Z3]")
    assert pauli_term("XY - Z", 3, bonds=[(2, 0)]) == of.QubitOperator(
        "[Y0 X2] - [Z0] - [Z1] - [Z2]"
    )


def test_xxz_boundaries_against_small_chains():
    xxz, n_qubits = FAMILIES["xxz"], 12
    terms = qc.physics.Family(xxz.terms, periodic=True).operators(n_qubits)
    points = [[1, 4, 3.9], [1, 4, 5.4], [1, 0.5, 2.9], [1, 0.5, 3.1]]
    ups = n_qubits - np.bitwise_count(np.arange(2**n_qubits)) @ (
        qc.ground_states(terms, points, n_qubits).states.T ** 2
    )
    assert ups.round().tolist() == [6, 7, 11, 12]
    assert xxz.phase(points).tolist() == [2, 1, 1, 0]


def test_annni_boundaries_meet_the_solvable_axes():
    points = [
        [1, 0, 0.99],
        [1, 0, 1.01],
        [1, 0.49, 0],
        [1, 0.51, 0],
        [1, 0.5, 0.01],
        [1, 1, 0.7],
        [1, 1, 0.71],
    ]
    assert FAMILIES["annni"].phase(points).tolist() == [0, 1, 0, 2, 1, 2, 1]


def test_the_physics_and_the_help_need_no_tensorflow(tmp_path):
    code = """
import sys
import tfq_qcnn as qc, tfq_qcnn.cli
print('cirq' in sys.modules)
qc.datasets.sweep('ising', 3, [[1, 1]]), qc.circuits.qcnn(4)
print('tensorflow' in sys.modules)
"""
    assert python(code, tmp_path).split() == ["False", "False"]


@pytest.mark.parametrize(
    ("term", "energy"),
    [
        ("-[0^ 0] [1^ 1]", -1),
        ("-0.5 [0^ 0] * [1^ 1] + -1 [0^ 0]", -1.5),
        ("1j [0^ 1] - (0+1j) [1^ 0] + 2 []", 1),
        ("1e-9 [0^ 1] + 1e-9 [1^ 0]", -1e-9),
        (1e-8 * of.FermionOperator("[0^ 1] + [1^ 0]"), -1e-8),
    ],
)
def test_fermions_are_read_as_written(term, energy):
    assert qc.ground_states([term], [[1]], 2).energies[0] == pytest.approx(energy, 1e-9, 0)


def test_a_family_is_what_was_asked_for():
    changed = dataclasses.replace(FAMILIES["ising"], terms={"J": "-XX", "h": "-Z - X"})
    restored = qc.physics.Family.restored(changed.stored())
    assert restored.terms == changed.terms
    assert changed.phase([[1, 2]]) == restored.phase([[1, 2]]) == -1
    with pytest.raises(ValueError, match="either periodic or bonds"):
        qc.physics.Family({"J": "ZZ"}, bonds=[(0, 1)], periodic=True).operators(3)
    with pytest.raises(ValueError, match="memory"):
        qc.datasets.sweep("ising", 3 * 10**7, [[1, 1]])
