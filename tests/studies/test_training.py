"""Problem files from end to end: what goes in, and what `train` and `predict` make of it."""

import json

import numpy as np
import pandas as pd
import pytest
import qiskit.qasm2
from reference import Here

import tfq_qcnn as qc
from tfq_qcnn.cli import main
from tfq_qcnn.studies.fitting import _held_out
from tfq_qcnn.studies.problem import Problem

RING = """
[hamiltonian]
n_qubits = 8
terms = { J = "-ZZ", h = "-X" }
periodic = true
window = 3
[training]
epochs = 40
"""


def region(part, low, high, label=""):
    span = f"{{ from = {low}, to = {high}, points = 16 }}"
    return f"[[{part}]]\ncouplings = {{ J = 1, h = {span} }}\n" + f"label = '{label}'\n" * bool(
        label
    )


def train(folder, text):
    (folder / "problem.toml").write_text(text)
    main(["train", str(folder / "problem.toml"), "--out", str(folder / "out")])
    return json.loads((folder / "out/metrics.json").read_text())


@pytest.fixture(scope="module")
def discovered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("discovered")
    return folder / "out", train(folder, RING + region("train", 0.1, 2))


def test_without_labels_the_phases_are_discovered_and_learnt(discovered):
    out, metrics = discovered
    assert metrics["classes"] == ["Z2 ordered (ZZ)", "trivial"] and metrics["train_accuracy"] > 0.9
    assert pd.read_csv(out / "boundaries.csv")["h"].item() == pytest.approx(1, abs=0.1)
    assert qiskit.qasm2.load(out / "circuit.qasm").num_qubits == 3
    assert (out / "phase_diagram.pdf").read_bytes().startswith(b"%PDF")


def test_a_window_model_takes_couplings_long_chains_and_shadows(discovered, tmp_path):
    model = discovered[0] / "model.keras"
    (tmp_path / "points.csv").write_text("h,J\n0.3,1\n1.8,1\n0.3,-1\n")
    found = qc.studies.predict(model, couplings=tmp_path / "points.csv")
    assert found["familiar"].tolist() == [True, True, False]
    assert found["prediction"][:2].tolist() == ["Z2 ordered (ZZ)", "trivial"]

    states = qc.datasets.sweep(
        "ising", 20, [[1, 0.3], [1, 1.8]], method="dmrg", executor=Here()
    ).states
    bits, recipes = qc.datasets.simulate_shadows(states, 300)
    np.save(tmp_path / "states.npy", states)
    np.savez(tmp_path / "shadows.npz", bits=bits, recipes=recipes)
    for given in (
        {"states": tmp_path / "states.npy", "qubit_order": "cirq"},
        {"shadows": tmp_path / "shadows.npz"},
    ):
        assert qc.studies.predict(model, **given)["prediction"].tolist() == [
            "Z2 ordered (ZZ)",
            "trivial",
        ]
    np.save(tmp_path / "bits.npy", bits[0])
    with pytest.raises(ValueError, match="got only the basis Z"):
        qc.studies.predict(model, shadows=tmp_path / "bits.npy")


def test_one_phase_gives_a_diagram_and_no_model(tmp_path):
    metrics = train(tmp_path, RING + region("train", 1.5, 3))
    assert "one phase" in metrics["findings"][0]
    assert pd.read_csv(tmp_path / "out/boundaries.csv").empty
    assert not (tmp_path / "out/model.keras").exists()


def test_findings_against_the_labels_come_first(tmp_path, capsys):
    regions = region("train", 1.5, 2, "a") + region("train", 2.5, 3, "b")
    train(tmp_path, RING + regions)
    assert capsys.readouterr().out.startswith("WARNING: The states show no transition between 'a'")


def test_a_models_boundary_is_as_uncertain_as_its_ranges_leave_it(tmp_path):
    regions = region("train", 0.05, 0.7, "a") + region("train", 1.9, 2, "b")
    train(tmp_path, RING + regions + region("test", 0.05, 2))
    boundary, transition = (
        pd.read_csv(tmp_path / f"out/{name}.csv").iloc[0] for name in ("boundaries", "transitions")
    )
    assert 0.05 < abs(boundary["h"] - transition["h"]) <= boundary["uncertainty"]
    assert boundary["spread"] > 0


def test_a_formula_of_the_couplings_is_learnt_as_a_number(tmp_path):
    model = "[model]\nquantities = ['100 * h / J']\n"
    metrics = train(tmp_path, RING.replace("40", "200") + model + region("train", 0.5, 1.5))
    (tmp_path / "points.csv").write_text("J,h\n2,1.6\n")
    found = qc.studies.predict(tmp_path / "out/model.keras", couplings=tmp_path / "points.csv")
    assert metrics["validation_rmse"] < 5
    assert found["predicted 100 * h / J"].item() == pytest.approx(80, abs=5)


def test_files_of_bit_strings_train_a_model_that_ignores_other_bases(tmp_path):
    random = np.random.default_rng(0)
    for index in range(10):
        bits = random.random((100, 9)) < (0.1, 0.8)[index % 2]
        np.savetxt(tmp_path / f"{('low', 'high')[index % 2]}{index}.txt", bits, "%d", "")
    text = "[data]\nshadows = { low = 'low*.txt', high = 'high*.txt' }\nwindow = 2\n"
    assert train(tmp_path, text + "[training]\nepochs = 30")["test_accuracy"] == 1
    np.save(tmp_path / "states.npy", [[3, 1, 1, 1], [3, -1, 1j, 1]])
    found = qc.studies.predict(
        tmp_path / "out/model.keras", states=tmp_path / "states.npy", qubit_order="cirq"
    )
    assert found["p(low)"][0] == found["p(low)"][1]


def test_defaults_follow_the_rest_of_the_file():
    def model(**settings):
        ladder = {"family": "ising", "n_qubits": 6, "lattice": "ladder"}
        regions = [{"couplings": {"J": 1, "h": 1}}]
        return Problem.checked({"hamiltonian": ladder, "train": regions, "model": settings}).model

    assert (model().head, model().grid) == ("attention", [3, 2])
    assert (model(shots=10).head, model(shots=10, head="plain").head) == ("evidence", "plain")
    assert model(grid=False).grid is None and model(partners=False).partners is False


@pytest.mark.slow
def test_a_study_over_sizes_extrapolates_the_boundary(tmp_path):
    text = RING.replace("n_qubits = 8", "n_qubits = [8, 10, 12]").replace("40", "2")
    (tmp_path / "study.toml").write_text(text + region("train", 0.1, 2))
    qc.studies.study(tmp_path / "study.toml", tmp_path)
    found = pd.read_csv(tmp_path / "boundaries.csv")
    assert found["n_qubits"].tolist() == ["8", "10", "12", "infinite"]
    assert abs(found["place"].iloc[-1] - 1) < found["±"].iloc[-1] < 0.15


def test_no_point_beside_a_boundary_is_held_out():
    line = qc.datasets.sweep("ising", 4, {"J": 1, "h": np.linspace(0.1, 1.9, 12)})
    held = _held_out(line, 0.2, range(40))
    assert (held.sum(axis=1) == 2).all()
    assert np.flatnonzero(~held.any(axis=0)).tolist() == [5, 6]
    apart = qc.datasets.sweep("ising", 4, {"J": 1, "h": np.r_[0.1:0.5:6j, 1.5:1.9:6j]})
    assert _held_out(apart, 0.2, range(40)).any(axis=0).all()
    assert not _held_out(line[5:7], 0.5, [0]).any()
    # Of many runs at each of two points, one is enough to keep.
    assert _held_out(line[[5, 6] * 11], 0.2, [0]).sum() == 4
