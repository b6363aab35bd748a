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


def test_a_phase_diagram_shows_each_class_in_its_colour_with_the_reference():
    plane = qc.datasets.sweep("ising", 2, {"J": np.linspace(1, 2, 5), "h": np.linspace(0, 3, 9)})
    ax = qc.plots.phase_diagram(np.eye(2)[plane.labels], plane)
    image, colours = (
        ax.images[0].get_array(),
        [p.get_facecolor()[:3] for p in ax.get_legend().get_patches()],
    )
    np.testing.assert_allclose([image[0, -1], image[-1, 0]], colours, atol=1e-6)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    np.testing.assert_allclose(x, y, atol=0.01)


def test_curves_show_the_mean_and_names_stay_text():
    ax = qc.plots.learning_curves({r"$\nonsense{$": [[1, 2], [3, 4]]})
    ax.figure.canvas.draw()
    assert ax.lines[0].get_ydata().tolist() == [2, 3]


def test_the_drawing_marks_attention_and_target_qubits():
    ax = qc.plots.circuit(qc.circuits.qcnn(9, n_targets=2))
    roles = [
        (text.get_text(), text.get_position()[1])
        for text in ax.texts
        if not text.get_text().startswith("q")
    ]
    assert roles == [("target", 0), ("attention", 4), ("target", 8)]


def test_couplings_that_fill_a_volume_have_no_diagram():
    cube = qc.datasets.sweep("annni", 3, {"J": [1, 2], "kappa": [0, 1], "h": [1, 2]})
    with pytest.raises(ValueError, match="3 dimensions"):
        qc.plots.phase_diagram(None, cube)
