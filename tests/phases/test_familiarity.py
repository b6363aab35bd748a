import numpy as np
import pytest
from reference import Here

import tfq_qcnn as qc


def test_a_phase_that_was_left_out_is_unfamiliar_from_states_counts_and_a_saved_model(tmp_path):
    data = qc.datasets.ternary_phases(8, window=4)
    train, is_new = data.train[data.train.labels != 2], data.test.labels == 2
    model = qc.qcnn_classifier(4, 3, inputs="densities", head="evidence", shots=1000, seed=0)
    with pytest.raises(ValueError, match="remember"):
        model.is_familiar(data.test.states)
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(train.states, train.labels, verbose=0)
    model.save(tmp_path / "model.keras")
    loaded, counts = (
        qc.load_model(tmp_path / "model.keras"),
        qc.hardware.measure(model, data.test.states, shots=1000),
    )
    for known in (
        model.is_familiar(data.test.states),
        qc.rebuild(loaded, shots=None).is_familiar(data.test.states),
        qc.hardware.is_familiar(loaded, counts),
    ):
        assert np.mean(~known[is_new]) > 0.75 and np.mean(~known[~is_new]) <= 0.06


def test_the_noise_of_few_shadows_is_no_false_alarm():
    fields = {"J": 1, "h": np.r_[0.2, np.linspace(1.2, 3, 12)]}
    states = qc.datasets.sweep("ising", 12, fields, method="dmrg", executor=Here()).states
    model = qc.qcnn_classifier(4, inputs="densities", seed=0)
    model.remember(qc.windows(states[1:], 4))
    measured = qc.datasets.from_shadows(*qc.datasets.simulate_shadows(states, 500))
    known = model.is_familiar(measured.states, shots=measured.shots)
    assert not known[0] and known[1:].mean() > 0.9
