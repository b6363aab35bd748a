"""The paths that have no peer: users' data, shots, samplers, devices and the whole reproduction."""

import subprocess
import sys
import tempfile
from pathlib import Path

import cirq
import numpy as np
import pandas as pd
import tensorflow as tf

import tfq_qcnn as qc
from benchmarks.timing import seconds, typical
from tfq_qcnn.optional import available, require


def _step(model, inputs):
    inputs = tf.constant(inputs)

    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(tf.math.log(model(inputs)[:, 0]))
        return tape.gradient(loss, model.trainable_weights)

    step()
    return step


def _user_data(folder, scale):
    rng, count = np.random.default_rng(0), 600 * scale
    states, features = rng.normal(size=(count, 512)), rng.normal(size=(count, 64))
    labels = rng.choice(["a", "b"], count)
    np.savez(folder / "states.npz", states=states, labels=labels)
    pd.DataFrame(features).add_prefix("x").assign(label=labels).to_csv(
        folder / "table.csv", index=False
    )
    (folder / "problem.toml").write_text('[data]\ntable = "table.csv"\n[training]\nepochs = 30\n')
    ladder = qc.physics.Family(
        {"D": "XY - YX", "J": "ZZ", "h": "X"},
        bonds=[(i, i + s) for s in (1, 2) for i in range(8 - s)],
    )
    line = {"J": 1, "h": np.linspace(0.1, 2, count)}
    examples = qc.datasets.sweep("ising", 9, line)
    data, model = qc.datasets.Dataset(examples, examples[:1]), qc.qcnn_classifier(9, seed=0)
    circuits = qc.datasets.excited_cluster_states(rounds=20 * scale).train.states
    small = qc.qcnn_classifier(8)
    model.predict(states, verbose=0), small.predict(states[:, :256], verbose=0)
    once = {
        "sweep of a complex 8-spin ladder": lambda: qc.datasets.sweep(
            ladder, 8, {"D": 0.5, **line}
        ),
        "save and load a data set": lambda: (
            data.save(folder / "d.npz", overwrite=True),
            qc.datasets.load(folder / "d.npz"),
        ),
        "read states in Qiskit's order": lambda: qc.datasets.read_states(
            folder / "states.npz", qubit_order="qiskit"
        ),
        "read a CSV table of 64 features": lambda: qc.datasets.read_features(folder / "table.csv"),
        "predict 112 Cirq circuits": lambda: small.predict(circuits, verbose=0),
        "`boundaries`": lambda: qc.boundaries(model, examples),
        "`channels`": lambda: qc.channels(model, examples.states),
        "`train` on that table, 30 epochs": lambda: qc.studies.train(
            folder / "problem.toml", folder, overwrite=True
        ),
        "`predict` on that table": lambda: qc.studies.predict(
            folder / "model.keras", table=folder / "table.csv"
        ),
    }
    times = {name: seconds(work) for name, work in once.items()}
    for name, n_qubits, options, inputs in (
        ("amplitude encoding, 6 qubits", 6, {"encoding": "amplitude", "n_features": 64}, features),
        ("angle encoding, 8 qubits", 8, {"encoding": "angle", "n_features": 64}, features),
        ("double precision, 9 qubits", 9, {"dtype": "float64"}, states),
        (
            "periodic SO(4), pooling by 3",
            9,
            {"convolution": "so4", "pool_size": 3, "periodic": True},
            np.float32(states),
        ),
    ):
        times[f"step, {name}"] = typical(
            _step(qc.qcnn_classifier(n_qubits, **options), inputs), budget=0.5
        )
    return times


def data(_):
    """Users' own Hamiltonians, files and circuits, at the usual size and at ten times it."""
    with tempfile.TemporaryDirectory() as folder:
        _user_data(Path(folder), 1)
        times = {f"{600 * scale} examples": _user_data(Path(folder), scale) for scale in (1, 10)}
    yield "Your own data, ms", (1e3 * pd.DataFrame(times)).rename_axis("work").reset_index()


def hardware(_):
    """Shots, samplers and a virtual processor, at 9 qubits."""
    states = qc.datasets.ternary_phases().train.states.astype(np.float32)
    rows = []
    for batch, n_attention in ((630, 1), (630, 5), (40, 1)):
        model = qc.qcnn_classifier(9, 3, n_attention=n_attention, seed=0)
        steps = [
            _step(qc.rebuild(model, shots=shots), states[:batch])
            for shots in (None, 100, 1000, 10**6)
        ]
        exact, *sampled = typical(*steps, budget=3)
        more = {
            f"{shots:,} shots, % more": 100 * (t / exact - 1)
            for shots, t in zip((100, 1000, 10**6), sampled)
        }
        rows.append(
            {"work": f"9 × {batch}, {n_attention} attention", "exact, ms": 1e3 * exact, **more}
        )
    yield "A training step with shots", pd.DataFrame(rows)

    model = qc.qcnn_classifier(9, 3, convolution="sqrt_iswap", depth=1, seed=0)
    circuits = qc.hardware.shallow_circuits(states[:4]).circuits
    sampler = require("qsimcirq").QSimSimulator() if available("qsimcirq") else cirq.Simulator()
    processor, sampled = (
        qc.hardware.Processor("rainbow"),
        qc.rebuild(model, backend=sampler, shots=1000),
    )
    noisy = qc.rebuild(model, noise=cirq.depolarize(0.002), shots=100)
    whole = [circuit + model.quantum.measured_circuit() for circuit in circuits]
    sampled.compile("adam", "sparse_categorical_crossentropy")
    work = {
        "fit a shallow preparation": (630, lambda: qc.hardware.shallow_circuits(states)),
        "sampler, exact preparation, 1000 shots": (4, lambda: sampled.tables(states[:4])),
        "sampler, shallow preparation, 1000 shots": (4, lambda: sampled.tables(circuits)),
        f"sampler, gradient by {sampled.quantum.cost(1, training=True)[0]} circuits": (
            1,
            lambda: sampled.train_on_batch(circuits[:1], [0]),
        ),
        "depolarising noise, 100 shots": (4, lambda: noisy.tables(circuits)),
        "place, route and compile": (4, lambda: [processor.compile(circuit) for circuit in whole]),
        "virtual Rainbow, 1000 shots": (
            4,
            lambda: qc.hardware.measure(model, circuits, processor, shots=1000),
        ),
    }
    yield (
        "Samplers and devices",
        pd.DataFrame(
            [
                {"work": name, "ms an input": 1e3 * seconds(job) / count}
                for name, (count, job) in work.items()
            ]
        ),
    )


def limits(_):
    """What this machine can do, through TensorFlow's own ops."""
    square, tall, small = (
        tf.random.normal([2048, 2048]),
        tf.random.normal([2**17, 64]),
        tf.random.normal([64, 64]),
    )
    rates = {
        "square matrix product, GFLOP/s": 2e-9 * 2048**3 / typical(lambda: square @ square),
        "one block on 20 × 4, GFLOP/s": 2e-9 * 2**17 * 64**2 / typical(lambda: tall @ small),
        "reading and writing that batch, GB/s": 8e-9 * 2**23 / typical(lambda: -tall),
    }
    yield "The machine's limits", pd.DataFrame({"work": rates.keys(), "rate": rates.values()})


def reproduce(_):
    """The command, from start to finish."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tfq_qcnn", "reproduce", "--out", folder]
        taken = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    yield "The paper", pd.DataFrame([{"work": "`tfq-qcnn reproduce`", "s": taken}])
