"""Discovery from measurements. benchmarks/measurements.py scores it on hundreds of draws."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from reference import Here

import tfq_qcnn as qc
from tfq_qcnn.cli import main
from tfq_qcnn.datasets import from_shadows
from tfq_qcnn.phases.charts import Chart
from tfq_qcnn.phases.measured.embedding import Embedding
from tfq_qcnn.phases.measured.regions import Region

RING = qc.physics.Family({"1": "-ZZ", "h": "-X"}, periodic=True)


def walls(chances, shots, random):
    """A classical ferromagnet, with a domain wall on each bond by chance."""
    flips = random.random((len(chances), shots, 16)) < np.reshape(chances, (-1, 1, 1))
    flips[..., 0] = random.random(flips.shape[:2]) < 0.5
    return flips.cumsum(axis=2) % 2


@pytest.fixture(scope="module")
def ring():
    return qc.datasets.sweep(RING, 10, {"h": np.linspace(0.3, 1.7, 29)}, executor=Here())


def snapshots(states, shots, random):
    drawn = [random.choice(len(state), shots, p=abs(state) ** 2) for state in states]
    return np.array(drawn)[..., None] >> np.arange(10)[::-1] & 1


def test_the_bar_holds_the_ridge_of_the_exact_fisher_information(ring):
    fields, random = ring.couplings[:, 0], np.random.default_rng(0)
    marginals = (abs(ring.states) ** 2).reshape(29, 16, -1).sum(axis=2)
    rates = np.linalg.norm(np.diff(np.sqrt(marginals), axis=0), axis=1)
    top = rates.argmax()
    curve = np.polyfit((fields[:-1] + 0.025)[top - 1 : top + 2], rates[top - 1 : top + 2], 2)
    truth = -curve[1] / curve[0] / 2
    exact = qc.windows(ring.states, 4, periodic=True, basis="Z")
    found = qc.discover(qc.datasets.Examples(exact, couplings={"h": fields}))
    assert found.boundaries["h"].item() == pytest.approx(truth, abs=0.01)

    misses = []
    for _ in range(15):
        bits = snapshots(ring.states[::2], 100, random)
        found = qc.discover(from_shadows(bits, "Z", periodic=True, couplings={"h": fields[::2]}))
        misses.append(abs(found.boundaries["h"].item() - truth) / found.boundaries["uncertainty"])
    assert np.sum(np.less(misses, 1)) >= 7 and np.sum(np.less(misses, 2)) >= 13
    assert found.labels[0] == 0 and found.labels[-1] == 1
    assert found.phases["broken"].tolist() == ["spin flip", ""]
    assert "ZIIZ from 0.8" in found.boundaries["evidence"].item()
    assert found.points["ZIIZ error"].between(0, 0.1).all()


@pytest.mark.parametrize("case", ["one state", "a slope", "drift", "free spins", "a plane"])
def test_noise_and_smooth_changes_make_no_boundary(case):
    random, x = np.random.default_rng(1), np.linspace(0, 1, 25)
    couplings = {"x": x}
    if case == "a plane":
        couplings = dict(zip("xy", np.divmod(np.arange(25), 5)))
    for shots in (20, 300):
        chances = {"a slope": 0.4 * x, "drift": 0.2 + 0.03 * random.normal(size=25)}
        bits = walls(chances.get(case, np.full(25, 0.1)), shots, random)
        if case == "free spins":
            up = (1 + np.sin(np.arctan(6 * x - 3))) / 2
            bits = random.random(bits.shape) < up[:, None, None]
        found = qc.discover(from_shadows(bits, "Z", couplings=couplings))
        assert found.boundaries.empty and not np.any(found.labels)
    assert case != "free spins" or "crossover" in found.doubts[0]


def test_a_symmetry_broken_by_chance_is_one_phase_and_one_broken_by_a_field_is_two():
    random, x = np.random.default_rng(0), np.linspace(0, 1, 20)
    noise = random.random((20, 200, 12))
    by_chance = (noise < np.where(x < 0.5, 0.02, 0.5)[:, None, None]) ^ (noise[:, :1, :1] < 0.5)
    by_field = (noise < 0.05) ^ (x < 0.5)[:, None, None]
    for bits, broken in ((by_chance, "spin flip"), (by_field, None)):
        named = {"couplings": x[:, None], "family": qc.physics.Family({"T": "X"})}
        found = qc.discover(dataclasses.replace(from_shadows(bits, "Z"), **named))
        (row,) = found.boundaries.to_dict("records")
        assert row["kind"] == "first order" and abs(row["T"] - 0.5) <= row["uncertainty"]
        assert found.labels.tolist() == [0] * 10 + [1] * 10 and found.phases["broken"][0] == broken


def test_a_logarithmic_sweep_of_whole_states_with_a_transition_on_each_side():
    fields = np.r_[-np.geomspace(20, 0.05, 20), np.geomspace(0.05, 20, 20)]
    states = qc.datasets.sweep(RING, 8, {"h": fields}, executor=Here())
    found = qc.discover(dataclasses.replace(states, solver=None))
    np.testing.assert_allclose(found.boundaries["h"], [-0.95, 0.95], atol=0.06)


@pytest.mark.parametrize("is_grid", [True, False])
def test_three_phases_in_a_plane(is_grid):
    random = np.random.default_rng(0)
    points = np.argwhere(np.ones((12, 12))) / 11 if is_grid else random.random((200, 2))
    phases = np.where(points.sum(axis=1) < 0.8, 0, np.where(np.subtract(*points.T) < 0.04, 1, 2))
    bits = walls(np.take([0.5, 0.03, 0.97], phases), 40, random)
    found = qc.discover(from_shadows(bits, "Z", couplings=dict(zip("ab", points.T))))
    names = np.take(["disordered", "Z order", "Z order, period 2"], phases)
    is_labelled = found.labels >= 0
    assert len(found.phases) == 3 and is_labelled.mean() > 0.85
    assert np.char.startswith(found.labels.names, names)[is_labelled].mean() > 0.97
    assert len(qc.plots.correlators(found).axes) > 2


@pytest.mark.slow
def test_stripes_that_lie_either_way_by_chance_train_a_model_of_patches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random, rows = np.random.default_rng(0), ["file,T"]
    for index in range(16):
        stripes = np.indices((6, 6))[random.integers(2)] % 2
        pictures = stripes ^ (random.random((60, 6, 6)) < (0.03 if index < 8 else 0.5))
        np.savetxt(f"run{index}.csv", 1 - 2 * pictures.reshape(60, -1), "%d", ",")
        rows.append(f"run{index}.csv,{index}")
    (tmp_path / "sweep.csv").write_text("\n".join(rows))
    data = "[data]\nshadows = '*.csv'\ncouplings = 'sweep.csv'\nlattice = [6, 6]\n"
    (tmp_path / "problem.toml").write_text(data + "[training]\nepochs = 40\n")
    main(["train", "problem.toml", "--out", "run"])
    assert pd.read_csv("run/boundaries.csv")["T"].tolist() == pytest.approx([7.5], abs=0.2)
    assert (tmp_path / "run/correlators.png").exists()
    model = qc.load_model("run/model.keras")
    assert model.classes[0] == "Z order, stripes"
    assert model.quantum.qubits[2].row == 1 and model.windowing.patch == (2, 2)
    table = qc.studies.predict("run/model.keras", shadows="run*.csv", couplings="sweep.csv")
    assert (table["prediction"] == np.take(model.classes, table["T"] > 7.5)).all()


@pytest.mark.parametrize("name, label", [("B (mT)", "$B$ (mT)"), ("last detuning",) * 2])
def test_a_column_with_a_unit_or_of_several_words_keeps_its_spaces_on_an_axis(name, label):
    assert qc.plots.style.symbol(name) == label


@pytest.mark.parametrize("bandwidth", [3, 300])
def test_the_rate_on_a_long_line_is_the_slope_of_a_weighted_fit(bandwidth):
    x = np.linspace(0, 1, 1601)
    values = np.tanh((x - 0.4) / 0.1)
    chart = Chart(x[:, None], ["x"], np.eye(1), np.eye(2, 1), True)
    embedding = Embedding(values[:, None], np.ones((len(x), 1, 1)))
    rates = Region(chart, np.arange(len(x))).rates(embedding, bandwidth).values
    for edge in (0, 601, 644, 777, 1599):
        offsets = (np.arange(len(x)) - edge - 0.5) / np.hypot(bandwidth, 0.35)
        weights = np.exp(-(offsets**2) / 4) * (abs(offsets) <= 3.5)
        assert rates[edge] == pytest.approx(np.polyfit(x, values, 1, w=weights)[0], rel=1e-3)
