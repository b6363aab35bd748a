"""Every form of the same shots gives the same record, or a message that says what is missing."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import scipy.io

import tfq_qcnn as qc
from tfq_qcnn.datasets import expectations, from_shadows, read_shadows

RANDOM = np.random.default_rng(0)
BITS, RECIPES = (
    (RANDOM.random((40, 6)) < [0.1, 0.3, 0.9, 0.5, 0.6, 0.8]) * 1,
    RANDOM.integers(3, size=(40, 6)),
)
WORDS = ["".join(map(str, row)) for row in BITS]
BASES = ["".join("XYZ"[basis] for basis in row) for row in RECIPES]
SITES = [f"s{site}" for site in range(6)]
COUNTS = Counter(WORDS)


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def read(tmp_path, text, name="shots.txt", **options):
    (tmp_path / name).write_text(text, "utf-8")
    return read_shadows(tmp_path / name, **options)


def shots(examples):
    return [sorted(record.outcomes.tolist()) for record in examples.states.records]


@pytest.mark.parametrize(
    "text, options",
    [
        ("Run of Monday\n\n" + lines(BITS, ""), {}),
        (lines(BITS, "").translate(str.maketrans("01", "gr")), {}),
        (lines(1 - BITS, " "), {"coding": "inverted"}),
        (lines(BITS[:, ::-1], ""), {"qubit_order": "qiskit"}),
        (lines(1 - 2 * BITS, ";").replace("\n", ";\n"), {}),
        (lines([[f"{value:.18e}" for value in row] for row in 1 - 2 * BITS], " "), {}),
        (lines([SITES, *(1 - 2 * BITS)]), {}),
        (lines([SITES[::-1], *BITS[:, ::-1]], "\t"), {}),
        (lines([[f"Z{site}" for site in range(6)], *(1 - 2 * BITS)], " "), {}),
        (lines(["abcdef", *(BITS == 1)]), {}),
        (pd.DataFrame(BITS * 1.0).to_csv(), {}),
        (pd.DataFrame(BITS).to_csv(index=False), {}),
        (lines([["shot", "bitstring"], *enumerate(WORDS)]), {}),
        (lines([["bits", "count"], *COUNTS.items()]), {"qubit_order": "cirq"}),
        (json.dumps(COUNTS), {"qubit_order": "cirq"}),
        (repr(COUNTS), {"qubit_order": "cirq"}),
        (json.dumps({"shots": 40, "device": "a", "counts": COUNTS}), {"qubit_order": "cirq"}),
        (json.dumps(WORDS), {"name": "shots.json"}),
        (json.dumps(BITS.tolist()), {"name": "shots.json"}),
    ],
)
def test_files_of_snapshots(text, options, tmp_path):
    assert shots(read(tmp_path, text, **options)) == [sorted((4 + BITS).tolist())]


@pytest.mark.parametrize(
    "text, options",
    [
        ("6\n" + lines([[f"{b} {v}" for b, v in zip(*row)] for row in zip(BASES, BITS)], " "), {}),
        (lines(zip(BASES, WORDS), " "), {}),
        (lines([["basis", "bits"], *zip(BASES, WORDS)]), {}),
        (
            lines([[*SITES, *(f"b{s}" for s in SITES)], *np.c_[BITS, [*map(list, BASES)]]]),
            {},
        ),
        (lines(2 * RECIPES + BITS, "\t"), {"coding": "XYZ"}),
        (lines(2 * ((RECIPES + 1) % 3) + BITS, "\t"), {"coding": "ZXY"}),
        (json.dumps({"bits": WORDS, "bases": BASES}), {}),
    ],
)
def test_files_of_shadows(text, options, tmp_path):
    assert shots(read(tmp_path, text, **options)) == [sorted((2 * RECIPES + BITS).tolist())]


def test_the_forms_that_python_has():
    expected = shots(from_shadows(BITS, RECIPES))
    settings = {word: Counter() for word in BASES}
    for word, bits in zip(BASES, WORDS):
        settings[word][bits] += 1
    for found in (
        from_shadows(WORDS, BASES),
        from_shadows(BITS == 1, [[*word.lower()] for word in BASES]),
        from_shadows(1 - 2 * BITS, RECIPES, coding="spins"),
        from_shadows(settings, qubit_order="cirq"),
        from_shadows([w[::-1] for w in WORDS], [b[::-1] for b in BASES], qubit_order="qiskit"),
    ):
        assert shots(found) == expected
    both = from_shadows([COUNTS, {"0101": 2}], ["XZXZXZ", "Z"], qubit_order="cirq")
    assert shots(both) == [sorted((BITS + [0, 4] * 3).tolist()), [[4, 5, 4, 5]] * 2]


@pytest.mark.parametrize(
    "text, message",
    [
        (json.dumps(COUNTS), "qubit_order"),
        ('{"0101": 0.5, "0110": 0.5}', "probabilities"),
        ('{"0101": 1, "0101": 2}', "repeated"),
        ('{"0x5": 1}', "how many qubits"),
        (lines(2 * RECIPES + BITS, "\t"), "coding='XYZ'"),
        ("1,1,1,1\n" * 9 + "1,1,-1,1\n", "coding='spins'"),
        (lines(RECIPES - 1), "coding='spins'"),
        ("Z 1 Z 1\n" * 9 + "Z 1 Z 0\n", "coding='bits'"),
        ("ggeg\ngegg\n", "excited"),
        (lines([["bits", "n"], *COUNTS.items()]), "call it 'count'"),
        ("bits,count\n1010,2\n1100,2\n110,3\n", "line 4"),
        (lines([SITES, *BITS, BITS[0, :4]]), "line 42"),
        (lines([[*SITES[:5], "s7"], *BITS]), "evenly numbered"),
        ("0110\n1001\n0110\n1001\n\n" * 3, r"lattice=\(4, 4\)"),
    ],
)
def test_what_a_file_does_not_tell_is_asked_for(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_eigenvalues_never_pass_for_bits_with_missing_atoms():
    spins = 1.0 - 2 * BITS
    spins[3, 5] = np.nan
    for given in (spins, 1 - 2 * BITS, np.where(np.isnan(spins), spins, [1] * 5 + [-1])):
        with pytest.raises(ValueError, match="coding='spins'"):
            from_shadows(given, "Z")
    full = np.where(np.isnan(spins), -1, 1)
    with pytest.warns(RuntimeWarning, match="taken as missing"):
        assert expectations(from_shadows(full, "Z"), "Z")["Z"].item() == -1
    assert expectations(from_shadows([full, BITS], "Z"), "Z")["Z"][0] == -1


def test_a_dead_site_keeps_its_place(tmp_path):
    for text in ("0,,0,1,0,1\n1,,1,0,1,0\n", "a0,a1,a2,a3\n0,,0,1\n1,,1,0\n", ",1,,,0,1\n" * 2):
        assert expectations(read(tmp_path, text, margin=0), "ZZ")["ZZ"].item() == -1


def test_an_archives_own_basis_and_numbers_are_read(tmp_path):
    np.savez(tmp_path / "a.npz", bits=[BITS, 1 - BITS], basis="X", g=[0.5, 2], seed=[1, 2])
    found = read_shadows(tmp_path / "a.npz")
    assert (found.windowing.basis, found.parameters) == ("X", ("g",))
    with pytest.raises(ValueError, match="names its own"):
        read_shadows(tmp_path / "a.npz", basis="Z")
    np.savez(tmp_path / "a.npz", bits=BITS, axes=RECIPES)
    with pytest.raises(ValueError, match="'axes' looks like"):
        read_shadows(tmp_path / "a.npz")


def test_couplings_from_a_column_from_python_and_from_a_table_beside_the_files(tmp_path):
    fields = np.repeat([10, 2.5], 20)
    expected = [sorted((4 + part).tolist()) for part in (BITS[:20], BITS[20:])]
    for field, part in zip((10, 2.5), (BITS[:20], BITS[20:])):
        (tmp_path / f"h{field}.txt").write_text(lines(part, ""))
    (tmp_path / "sweep.csv").write_text("file;h;label;note\nh2.5.txt;2,5;b;\nh10.txt;10;a;warm\n")
    listed = read_shadows(tmp_path / "h*.txt", couplings=tmp_path / "sweep.csv")
    assert listed.labels.names.tolist() == ["a", "b"]
    table = pd.DataFrame(BITS, columns=SITES).assign(h=fields).to_csv(index=False)
    by_shot = from_shadows(BITS, "Z", couplings={"h": fields})[[1, 0]]
    for found in (listed, read(tmp_path, table, "all.csv"), by_shot):
        assert shots(found) == expected and found.couplings.tolist() == [[10], [2.5]]
    with pytest.raises(ValueError, match="order is easily mistaken"):
        read_shadows(tmp_path / "h*.txt", couplings={"h": [2.5, 10]})
    with pytest.raises(ValueError, match="one row for"):
        read_shadows(tmp_path / "all.csv", couplings=tmp_path / "sweep.csv")


def test_pictures_are_patches_and_never_chains_in_silence(tmp_path):
    board, stripes = np.indices((6, 8)).sum(0) % 2, np.indices((6, 8))[1] % 2
    stacks = np.array([[one, 1 - one] * 10 for one in (board, stripes)])
    with pytest.raises(ValueError, match=r"lattice=\(6, 8\)"):
        from_shadows(stacks[0], "Z")
    with pytest.raises(ValueError, match=r"lattice=\(8, 8\)"):
        from_shadows(RANDOM.integers(2, size=(50, 8, 8)), "Z")
    assert len(from_shadows(stacks[0], "Z", as_listed=True)) == 20
    found = from_shadows(stacks, "Z", lattice=(6, 8), window=(2, 2))
    table = expectations(found, ["ZZ", "Z/Z", "ZI/IZ"])
    assert table[["ZZ", "Z/Z", "ZI/IZ"]].values.tolist() == [[-1, -1, 1], [-1, 1, -1]]
    for same in (
        from_shadows(stacks, "Z")[:1],
        from_shadows(stacks[0].reshape(20, 48), "Z", lattice=(6, 8)),
        from_shadows([stacks[0], stacks[0, :, :4, :6]], "Z")[:1],
        read(tmp_path, lines(stacks[0].reshape(-1, 8), " "), lattice=(6, 8)),
    ):
        np.testing.assert_allclose(same.states, found.states[:1])
    assert from_shadows(stacks, "Z", window=(3, 3)).states.shape == (2, 512, 512)
    with pytest.raises(ValueError, match=r"\(rows, columns\)"):
        from_shadows(stacks, "Z", window=4)


def test_a_record_is_stored_whole(tmp_path):
    found = from_shadows(
        [np.c_[BITS, BITS]], "Z", lattice=(2, 3), copies=2, readout_error=(0.01, 0.08)
    )
    qc.datasets.Dataset(found, found[:0]).save(tmp_path / "data.npz")
    loaded = qc.datasets.load(tmp_path / "data.npz").train
    np.testing.assert_allclose(loaded.windows((1, 2)).states, found.windows((1, 2)).states)
    assert expectations(loaded, "Z/Z").equals(expectations(found, "Z/Z"))


def test_a_data_frame_is_read_as_its_file_would_be():
    """Its coupling is 0 or 1, and so could pass for one more site."""
    table = pd.DataFrame(BITS, columns=SITES).assign(h=np.repeat([0, 1], 20))
    found = from_shadows(table, "Z")
    assert shots(found) == shots(from_shadows([BITS[:20], BITS[20:]], "Z"))
    assert found.parameters == ("h",) and found.couplings.tolist() == [[0], [1]]
    assert shots(from_shadows(pd.DataFrame(BITS), RECIPES)) == shots(from_shadows(BITS, RECIPES))


def test_a_register_that_measure_all_left_idle_is_not_read_as_spins():
    header = {"memory_slots": 8, "creg_sizes": [["c", 4], ["meas", 4]]}

    def result(key):
        return {"backend_name": "", "results": [{"header": header, "data": {"counts": {key: 3}}}]}

    for idle in ({"0011 0000": 3}, ["0011 0000"] * 3, result("0x30")):
        with pytest.raises(ValueError, match="measure_all"):
            from_shadows(idle, "Z", qubit_order="qiskit")
    assert shots(from_shadows(result("0x31"), "Z")) == shots(from_shadows(["10001100"] * 3, "Z"))


def test_a_binary_file_is_named_as_one(tmp_path):
    scipy.io.savemat(tmp_path / "shots.mat", {"bits": BITS})
    with pytest.raises(ValueError, match="MATLAB"):
        read_shadows(tmp_path / "shots.mat")


def test_a_forgotten_basis_is_named(tmp_path):
    in_x = from_shadows(BITS, "X").windowing
    with pytest.raises(ValueError, match="give their basis='X'"):
        read(tmp_path, lines(BITS)).states.taken_as(in_x)


def test_the_row_that_lost_its_zeros_is_named_even_if_it_is_first(tmp_path):
    (tmp_path / "counts.csv").write_text("bitstring,count\n0,50\n111111,30\n10101,7\n")
    with pytest.raises(ValueError, match=r"Expected 6 bits.* line 2 "):
        qc.datasets.read_shadows(tmp_path / "counts.csv", qubit_order="cirq")
