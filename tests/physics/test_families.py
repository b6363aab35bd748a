"""Hamiltonians as people write them, beside the same ones written out string by string."""

import itertools

import numpy as np
import openfermion
import pytest
from openfermion import QubitOperator
from reference import Here

import tfq_qcnn as qc
from tfq_qcnn.physics import Family


def energy(family, n_qubits, point, **options):
    terms, couplings = family.operators(n_qubits), family.couplings([point])
    return qc.ground_states(terms, couplings, n_qubits, executor=Here(), **options).energies[0]


def lowest(operator, rows=slice(None)):
    return np.linalg.eigvalsh(openfermion.get_sparse_operator(operator).toarray()[rows][:, rows])[0]


def number(site):
    return (QubitOperator("") - QubitOperator(f"Z{site}")) / 2


def test_alternating_bonds_with_derived_couplings():
    flips, zz = {"pattern": "XX + YY"}, {"pattern": "ZZ"}
    even, odd = {"bonds": "even"}, {"bonds": "odd"}
    family = Family({"1": flips | even, "d": zz | even, "Jp": flips | odd, "Jp * d": zz | odd})
    written = sum(
        QubitOperator(f"{p}{i} {p}{i + 1}", (0.7 if i % 2 else 1) * (1.5 if p == "Z" else 1))
        for i, p in itertools.product(range(5), "XYZ")
    )
    assert family.parameters == ("d", "Jp")
    assert energy(family, 6, [1.5, 0.7]) == pytest.approx(lowest(written))


def test_a_rydberg_chain():
    family = Family({"cos(t)": "X", "sin(t)": "-N", "(Rb / a)**6": {"pattern": "NN", "power": 6}})
    written = sum(np.cos(1) * QubitOperator(f"X{i}") - np.sin(1) * number(i) for i in range(6))
    for i, j in itertools.combinations(range(6), 2):
        written += (1.5 / (j - i)) ** 6 * number(i) * number(j)
    assert energy(family, 6, [1, 3, 2]) == pytest.approx(lowest(written))


def test_a_torus():
    family = Family({"J": "-ZZ", "h": "-X"}, periodic=True, lattice="square")
    written = sum(
        QubitOperator(f"Z{3 * r + c} Z{3 * r + (c + 1) % 3}", -1)
        + QubitOperator(f"Z{3 * r + c} Z{3 * ((r + 1) % 3) + c}", -1)
        + QubitOperator(f"X{3 * r + c}", -3)
        for r, c in itertools.product(range(3), repeat=2)
    )
    assert energy(family, 9, [1, 3]) == pytest.approx(lowest(written))


@pytest.mark.parametrize("method", ["exact", "dmrg"])
def test_a_fixed_filling_fills_the_lowest_orbitals(method):
    orbitals = np.sort(4 * np.cos(np.pi * np.arange(1, 9) / 9))
    found = energy(Family({"t": "XX + YY"}), 8, [1], filling=0.25, method=method)
    assert found == pytest.approx(orbitals[:2].sum(), abs=1e-6)
    with pytest.raises(ValueError, match="conserve"):
        energy(Family({"h": "X"}), 8, [1], magnetisation=0, method=method)


def test_disorder_follows_its_seed_and_windows_are_averaged_over_it():
    terms = {"J": "-ZZ", "W": {"pattern": "X", "disorder": "uniform"}}

    def states(seed, **options):
        return qc.datasets.sweep(Family(terms, seed=seed, samples=3), 6, [[1, 2]], **options).states

    assert len(states(1)) == 3 and np.array_equal(states(1), states(1))
    assert not np.allclose(states(1), states(2)) and not np.allclose(*states(1)[:2])
    np.testing.assert_allclose(states(1, window=2)[0], qc.windows(states(1), 2).mean(0), atol=1e-9)


@pytest.mark.parametrize(
    "text", ["__import__('os').getcwd()", "a.b * 2", "open(a)", "(a", "[a] * 9"]
)
def test_a_coupling_is_never_run_as_code(text):
    with pytest.raises(ValueError, match="Expected a coupling"):
        Family({text: "X"}).couplings([[1]])
