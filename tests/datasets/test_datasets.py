import copy

import cirq
import numpy as np
import pytest
from reference import random_states

import tfq_qcnn as qc
from tfq_qcnn import datasets


def test_the_binary_task():
    data = datasets.binary_phases(5)
    assert np.bincount(data.train.labels).tolist() == [15, 25] and data.test.states.shape == (
        4096,
        32,
    )
    assert (data.train.couplings[:, 1] == 0.8).all()
    edges = [
        [1, 0.1, 0.84],
        [1, 0.1, 0.85],
        [1, 1.6, -1.38],
        [1, 1.6, -1.4],
        [2, 0.2, 1.68],
        [1, 3, 0],
    ]
    assert data.train.family.phase(edges).tolist() == [0, 1, 0, 1, 0, -1]


def test_the_ternary_task():
    data = datasets.ternary_phases(5)
    assert (
        np.bincount(data.train.labels).tolist() == [210] * 3
        and np.bincount(data.test.labels).tolist() == [90] * 3
    )
    both = data.train + data.test
    g_zxz, g_x, g_zz = both.couplings.T
    np.testing.assert_allclose(g_zxz + g_x + g_zz, 4)
    assert len(np.unique(both.couplings, axis=0)) == 900
    assert abs(g_zz - 2).min() > 0.01 and abs(g_x - g_zxz)[g_zz < 2].min() > 0.01
    np.testing.assert_array_equal(both.labels, np.where(g_zz > 2, 1, np.where(g_x > g_zxz, 0, 2)))


def test_excited_cluster_states_are_those_whose_stabiliser_is_negative():
    data = datasets.excited_cluster_states(4, rounds=3)
    for circuit, label in zip(data.train.states, data.train.labels):
        qubits = sorted(circuit.all_qubits())
        state, order = circuit.final_state_vector(), {q: i for i, q in enumerate(qubits)}
        stabilisers = [
            cirq.Z(qubits[i - 2]) * cirq.X(qubits[i - 1]) * cirq.Z(qubits[i]) for i in range(4)
        ]
        assert label == (
            min(s.expectation_from_state_vector(state, order).real for s in stabilisers) < 0
        )


def test_data_sets_save_and_load_whole(tmp_path):
    family = qc.physics.Family({"D": "XY - YX", "h": "Z"}, periodic=True)
    own = datasets.sweep(family, 3, {"D": 1, "h": [0.5, 2]}, label="chiral")
    for data in (
        datasets.Dataset(own, datasets.sweep("ising", 3, [[1, 2]])),
        datasets.excited_cluster_states(3, rounds=1),
    ):
        data.save(tmp_path / "data.npz", overwrite=True)
        loaded = datasets.load(tmp_path / "data.npz")
        for old, new in ((data.train, loaded.train), (data.test, loaded.test)):
            assert (new.classes, new.family) == (old.classes, old.family)
            np.testing.assert_array_equal(new.labels, old.labels)
            np.testing.assert_array_equal(new.couplings, old.couplings)
            assert all(np.all(a == b) for a, b in zip(new.states, old.states, strict=True))
    with pytest.raises(FileExistsError):
        data.save(tmp_path / "data.npz")


def test_an_interrupted_save_keeps_the_old_file(tmp_path, monkeypatch):
    data = datasets.excited_cluster_states(3, rounds=1)
    data.save(tmp_path / "data.npz")

    def interrupted(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        data.save(tmp_path / "data.npz", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["data.npz"]
    assert len(datasets.load(tmp_path / "data.npz").train) == 2


def test_qiskits_order_is_the_reverse_of_cirqs(tmp_path):
    qubits = cirq.LineQubit.range(4)
    circuit = cirq.testing.random_circuit(qubits, 8, 1, random_state=0)
    np.save(tmp_path / "states.npy", [circuit.final_state_vector(qubit_order=qubits[::-1])])
    found = datasets.read_states(tmp_path / "states.npy", qubit_order="qiskit")
    np.testing.assert_allclose(
        found.states[0], circuit.final_state_vector(qubit_order=qubits), atol=1e-12
    )


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0, 1],
        [1.0, 0.0, 1.0],
        [[1], [0], [1]],
        np.eye(2)[[1, 0, 1]],
        ["y", "x", "y"],
        [b"y", b"x", b"y"],
        [True, False, True],
    ],
)
def test_labels_in_every_form(labels, tmp_path):
    np.savez(tmp_path / "both.npz", states=random_states(2, 3), labels=labels)
    found = datasets.read_states(tmp_path / "both.npz", qubit_order="cirq")
    assert found.labels.tolist() == [1, 0, 1] and len(found.classes) == 2


def test_numpy_files_are_never_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    np.savez(tmp_path / "objects.npz", states=np.array([{}], object))
    (tmp_path / "text.npy").write_text("1 0")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="Cannot read"):
            datasets.read_states(path, qubit_order="cirq")


CLEAN = "x,y,label\n1.5,-2,é\n0.25,3e2,b\n7,0,é\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(",", "\t").encode(),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace(",", " , ").replace("label", "Label").encode(),
        ("My data,,\n\n# a note\n" + CLEAN + ",,\n\n").encode(),
        CLEAN.replace("\n", ",\n").encode(),
        ',x,y,label\n0,"1.5",-2,é\n1,.25,300,"b"\n2,7,0,é'.encode(),
    ],
)
def test_tables_as_people_save_them(content, tmp_path):
    (tmp_path / "table.csv").write_bytes(content)
    examples, columns = datasets.read_features(tmp_path / "table.csv")
    assert columns == ["x", "y"] and examples.states.tolist() == [[1.5, -2], [0.25, 300], [7, 0]]
    assert np.take(examples.classes, examples.labels).tolist() == ["é", "b", "é"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("7,", '"1,234",'), "line 4.*'1,234'"),
        (CLEAN.replace("7,", ","), "line 4"),
        (CLEAN.replace("7,", "nan,"), "plain number"),
        (CLEAN.replace("7,", "7,1,"), "3 cells on line 4"),
        (CLEAN.replace("0,é", "0,É"), "one spelling"),
        (CLEAN.replace("y", "x"), "distinct column names"),
        (CLEAN.replace("label", "lable"), "Did you mean 'lable'"),
        ("id,x,label\n1,5,a\n2,3,a\n3,4,b\n", "only counts the rows"),
        ("1,2,3\n4,5,6\n", "Add a header"),
        (CLEAN.replace(",b", ',"b'), "quote on line 3"),
        (CLEAN.replace(",é", ',"é', 1).replace("0,é", '0,é"'), "quote on line 2"),
        (CLEAN + "8.75,298,Total\n", "summary row, on line 5"),
        (CLEAN.replace(",b", ",NA"), "not a missing value"),
        ("x;label\n1.000;a\n24;b\n", "thousands"),
        (CLEAN.replace("3e2,", ""), "3 cells on line 3"),
        ("", "a header and at least one row"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(content, message, tmp_path):
    (tmp_path / "table.csv").write_text(content, "utf-8")
    with pytest.raises(ValueError, match=message):
        datasets.read_features(tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("济滥钒毒", "utf-8"),
        ("α", "utf-8"),
        ("Na", "ascii"),
        ("Néel", "cp1252"),
        ("Néel", "utf-16"),
    ],
)
def test_class_names_keep_their_letters(name, encoding, tmp_path):
    (tmp_path / "table.csv").write_text(f"x,label\n0.5,{name}\n0.7,Gas\n", encoding)
    assert qc.datasets.read_features(tmp_path / "table.csv")[0].classes == ("Gas", name)


def test_labels_keep_their_names_and_an_unknown_one_costs_no_other(tmp_path):
    plane = datasets.sweep("annni", 3, {"J": 1, "kappa": [-0.1, 0.1], "h": [0.1, 2]})
    assert plane.labels.names.tolist() == ["", "", "ferromagnetic", "paramagnetic"]
    named = datasets.from_states(plane.states[:2], ["paramagnetic", "other"])
    datasets.Dataset(plane, named).save(tmp_path / "data.npz")
    test = datasets.load(tmp_path / "data.npz").test
    assert test.labels.tolist() == [1, 3] and test.classes[3] == "other"
    assert (named + plane).labels.names.tolist() == [*named.labels.names, *plane.labels.names]
    assert copy.deepcopy(test.labels[::-1]).names.tolist() == ["other", "paramagnetic"]
    assert type(test.labels + 1) is np.ndarray
