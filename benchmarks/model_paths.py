"""Timings of layers and models beyond a plain step, at the usual size and at ten times it."""

import itertools
import tempfile
from pathlib import Path

import cirq
import numpy as np
import pandas as pd
import tensorflow as tf

import tfq_qcnn as qc
from benchmarks.timing import seconds, typical


def _states(count, n_qubits):
    parts = np.random.default_rng(1).normal(size=(count, 2**n_qubits, 2))
    return (parts @ [1, 1j]).astype(np.complex64)


def _layers(_, scale):
    """100 states of 8 qubits."""
    states, network = _states(100 * scale, 8), qc.circuits.qcnn(8)
    qubits = sorted(network.circuit.all_qubits())
    fields = [sum(map(pauli, qubits)) for pauli in (cirq.X, cirq.Z)]
    bonds = [cirq.Y(a) * cirq.Y(b) for a, b in itertools.pairwise(qubits)]
    exact, sampled = (
        qc.PQC(network.circuit, [*fields, *bonds], shots=shots, seed=0) for shots in (None, 1000)
    )
    return {
        "`PQC` of 9 operators": lambda: exact(states),
        "the same, with 1000 shots": lambda: sampled(states),
        "`layer.states`": lambda: exact.states(states),
        "`fisher_information` of a tenth of them": lambda: exact.fisher_information(states[::10]),
    }


def _sampled_model(folder, scale):
    """400 windows of 4 spins, for a model with 1000 shots that remembers as many."""
    fields = np.random.default_rng(1).uniform(0, 2, (400 * scale, 1))
    data = qc.datasets.sweep("ising", 8, np.c_[np.ones_like(fields), fields], window=4)
    model = qc.qcnn_classifier(4, data.classes, inputs="densities", head="evidence", shots=1000)
    model.compile(tf.keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy")
    model.fit(data.states, data.labels, batch_size=40 * scale, epochs=10, verbose=0)
    return {
        "calibrated `predict`": lambda: model.predict(data.states, verbose=0),
        "`measure` with `confidence=0.99`": lambda: qc.hardware.measure(
            model, data.states, shots=1000, confidence=0.99
        ),
        "`familiarity`": lambda: model.familiarity(data.states),
        "`save`": lambda: model.save(folder / "model.keras"),
        "`load_model`": lambda: qc.load_model(folder / "model.keras"),
    }


def _regression(folder, scale):
    """200 ground states of 9 spins."""
    fields = np.random.default_rng(1).uniform(0, 2, (200 * scale, 1))
    states = qc.datasets.sweep("ising", 9, np.c_[np.ones_like(fields), fields]).states
    model = qc.qcnn_classifier(9, head="regression", seed=0)
    model.compile(tf.keras.optimizers.Adam(0.01), "mse")
    return {
        "100 full-batch epochs of a regression": lambda: model.fit(
            states, fields, batch_size=len(states), epochs=100, verbose=0
        ),
        "`save`": lambda: model.save(folder / "model.keras"),
        "`load_model`": lambda: qc.load_model(folder / "model.keras"),
    }


def models(_):
    """Each table's title gives the usual size. The first call includes any tracing."""
    for work in (_layers, _sampled_model, _regression):
        times = {}
        for name, scale in (("usual", 1), ("× 10", 10)):
            with tempfile.TemporaryDirectory() as folder:
                jobs = work(Path(folder), scale)
                times[f"{name}, first"] = {key: seconds(job) for key, job in jobs.items()}
                times[f"{name}, later"] = {k: typical(job, budget=0) for k, job in jobs.items()}
        yield f"{work.__doc__[:-1]}, s", pd.DataFrame(times).rename_axis("work").reset_index()
