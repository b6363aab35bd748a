import numpy as np
import pytest
from scipy.special import expit

import tfq_qcnn as qc


def test_boundaries_on_a_line_and_in_a_plane():
    line = qc.datasets.sweep("ising", 2, {"J": 1, "h": np.linspace(2, 0, 21)})
    plane = qc.datasets.sweep("ising", 2, {"J": np.linspace(1, 2, 9), "h": np.linspace(0, 2, 21)})
    for examples in (line, plane):
        j, h = examples.couplings.T
        chance = expit(h - 0.73 * j)
        found = qc.boundaries(np.c_[1 - chance, chance], examples)
        assert len(found) == 1 if examples is line else len(found) >= 9
        np.testing.assert_allclose(found["h"], 0.73 * found["J"], atol=1e-3)
        assert {*found["from"], *found["to"]} == {"ordered", "paramagnetic"}


def test_channels_add_up_to_the_models_prediction():
    model, examples = (
        qc.qcnn_classifier(4, n_attention=2, seed=0),
        qc.datasets.sweep("ising", 4, [[1, 0.5], [1, 2]]),
    )
    weights, probabilities, distributions = qc.channels(model, examples.states)
    logits = np.einsum("k,bki->bi", weights, distributions)
    np.testing.assert_allclose(
        expit(logits[:, 1] - logits[:, 0]), model(examples.states)[:, 1], atol=1e-5
    )
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)


def test_a_gap_keeps_its_crossings_with_a_bracket_as_wide():
    h = np.r_[np.linspace(0.1, 0.5, 10), np.linspace(1.5, 2, 10)]
    plane = qc.datasets.sweep("ising", 2, {"J": np.linspace(0.8, 1.2, 20), "h": h})
    found = qc.boundaries(np.eye(2)[plane.labels] * 0.8 + 0.1, plane)
    assert len(found) == 20
    assert (found["h from"] == 0.5).all() and (found["h to"] == 1.5).all()
    assert (abs(found["h"] - found["J"]) <= found["uncertainty"]).all()


def test_two_cuts_have_a_boundary_only_where_they_nearly_meet():
    values = np.linspace(0.1, 0.6, 6)
    cuts = qc.datasets.sweep("ising", 2, {"J": 1, "h": values})
    cuts += qc.datasets.sweep("ising", 2, {"J": values, "h": 1})
    found = qc.boundaries(np.eye(2)[cuts.labels] * 0.8 + 0.1, cuts)
    np.testing.assert_allclose(found["h"] / found["J"], np.ones(len(found)))


def test_other_seeds_add_their_spread():
    line = qc.datasets.sweep("ising", 2, {"J": 1, "h": np.linspace(0, 2, 201)})
    first, *others = (expit(np.outer(line.couplings[:, 1] - h, [-9, 9])) for h in (1, 0.9, 1.1))
    found = qc.boundaries(first, line, others=others).iloc[0]
    assert found["spread"] == pytest.approx(0.1) == pytest.approx(found["uncertainty"], abs=1e-3)


def test_sizes_are_extrapolated_by_the_power_that_fits():
    sizes = np.array([8, 12, 16, 24])
    for power in (1, 2):
        place, error, found = qc.phases.extrapolate(sizes, 1 - 2.0 / sizes**power, [1e-3] * 4)
        assert (place, found) == (pytest.approx(1), power) and 0 < error < 0.1
