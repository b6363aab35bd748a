"""Timings from a laboratory's files to a diagram and a plan, at the usual size and ten times it."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import tfq_qcnn as qc
from benchmarks.timing import seconds

SITES = 50


def _command(*arguments):
    command = [sys.executable, "-m", "tfq_qcnn", *map(str, arguments), "--overwrite"]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def _walls(chances, shots, random):
    flips = random.random((len(chances), shots, SITES), np.float32) < chances[:, None, None]
    flips[..., 0] = random.random(flips.shape[:2]) < 0.5
    return np.bitwise_xor.accumulate(flips, axis=2).astype(np.int8)


def _words(bits):
    return (bits + ord("0")).astype(np.uint8).view(f"S{bits.shape[1]}").ravel().astype(str).tolist()


def _one_record(folder, scale):
    """Each form of 100,000 shots of 50 qubits."""
    random, shots, read = np.random.default_rng(0), 100_000 * scale, qc.datasets.read_shadows
    (bits,) = _walls(np.array([0.3]), shots, random)
    recipes, words = random.integers(3, size=bits.shape, dtype=np.int8), _words(bits)
    counts, spins = Counter(words), pd.DataFrame(1 - 2 * bits[:1000]).add_prefix("s")
    header, rows = spins.to_csv(index=False).split("\n", 1)
    texts = {
        "bits.txt": "\n".join(words),
        "spins.txt": rows * (shots // 1000),
        "spins.csv": f"{header}\n{rows * (shots // 1000)}",
        "counts.json": json.dumps(counts),
        "counts.csv": "bits,count\n" + "\n".join(f"{word},{n}" for word, n in counts.items()),
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    found, rates = qc.datasets.from_shadows(bits, recipes), random.random((SITES, 2)) / 10
    return {
        "random bases, from arrays": lambda: qc.datasets.from_shadows(bits, recipes),
        "the same, with each qubit's readout error": lambda: qc.datasets.from_shadows(
            bits, recipes, readout_error=rates
        ),
        "`expectations` of three strings": lambda: qc.datasets.expectations(
            found, ["Z", "ZZ", "ZXZ"]
        ),
        "a dictionary of counts": lambda: qc.datasets.from_shadows(counts, "Z", qubit_order="cirq"),
        **{name: lambda name=name: read(folder / name, qubit_order="cirq") for name in texts},
    }


def _sweep(folder, scale):
    """100 records of 100 shots of 50 qubits."""
    random, x = np.random.default_rng(0), np.linspace(0, 1, 100 * scale)
    bits = _walls(0.26 + 0.24 * np.tanh((x - 0.5) / 0.1), 100, random)
    for index, own in enumerate(bits):
        sequences = (
            {"preSequence": [1] * SITES, "postSequence": row} for row in (1 - own).tolist()
        )
        shots = [{"shotMetadata": {"shotStatus": "Success"}, "shotResult": s} for s in sequences]
        (folder / f"task{index}.json").write_text(json.dumps({"measurements": shots}))
    files = [f"task{index}.json" for index in range(len(x))]
    pd.DataFrame({"file": files, "x": x}).to_csv(folder / "sweep.csv", index=False)
    (folder / "problem.toml").write_text('[data]\nshadows = "task*"\ncouplings = "sweep.csv"\n')
    side = round(len(x) ** 0.5)
    a, b = np.divmod(np.arange(side**2), side)
    sweeps = {
        "a line": qc.datasets.from_shadows(bits, "Z", couplings={"x": x}),
        "a plane": qc.datasets.from_shadows(
            _walls(0.26 + 0.24 * np.tanh((a + b) / side * 5 - 5), 100, random),
            "Z",
            couplings={"a": a, "b": b},
        ),
    }
    pictures = bits[..., :49].reshape(len(x), -1, 7, 7)
    sweeps["a line of 7 × 7 lattices"] = qc.datasets.from_shadows(pictures, "Z", couplings={"x": x})
    recipes = random.integers(3, size=bits.shape)
    noisy = np.where(recipes == 2, bits, random.integers(2, size=bits.shape))
    sweeps["a line in random bases"] = qc.datasets.from_shadows(noisy, recipes, couplings={"x": x})
    model = qc.qcnn_classifier(4, inputs="densities", head="evidence", seed=0)
    model.remember(sweeps["a line in random bases"].states, x > 0.5)
    return {
        "records from arrays": lambda: qc.datasets.from_shadows(noisy, recipes),
        "the same, with each qubit's readout error": lambda: qc.datasets.from_shadows(
            noisy, recipes, readout_error=random.random((SITES, 2)) / 10
        ),
        "Braket's files": lambda: qc.datasets.read_shadows(
            folder / "task*", couplings=folder / "sweep.csv"
        ),
        **{
            f"`discover` on {name}": lambda own=own: qc.discover(own)
            for name, own in sweeps.items()
        },
        "`model.predict` in random bases": lambda: model.predict(
            sweeps["a line in random bases"].states, verbose=0
        ),
        "`model.familiarity` on those": lambda: model.familiarity(
            sweeps["a line in random bases"].states
        ),
        "`tfq-qcnn discover` on Braket's files": _command(
            "discover", folder / "problem.toml", "--out", folder / "diagram"
        ),
        "`tfq-qcnn train` on Braket's files": _command(
            "train", folder / "problem.toml", "--out", folder / "run"
        ),
        "`tfq-qcnn predict --shadows` on them": _command(
            "predict", folder / "run/model.keras", "--shadows", folder / "task*"
        ),
    }


def _device(folder, scale):
    """A chain of 64 qubits, and 10,000 shots of each offset."""
    length, random = 64 * scale, np.random.default_rng(0)
    data = qc.datasets.sweep("ising", 10, {"J": 1, "h": np.r_[0.2:0.8:8j, 1.2:2:8j]}, window=4)
    model = qc.qcnn_classifier(4, data.classes, inputs="densities", head="evidence", seed=0)
    model.remember(data.states, data.labels)
    model.save(saved := folder / "model.keras")
    chain = qc.hardware.Chain(model, length)
    shots = (random.integers(2, size=(10_000, len(chain.measured(at)))) for at in chain.offsets)
    (folder / "chain.json").write_text(json.dumps([Counter(_words(own)) for own in shots]))
    counts = ("--counts", folder / "chain.json", "--qubit-order", "qiskit")
    return {
        "`tfq-qcnn export --length`": _command(
            "export", saved, "--format", "qasm", "--length", length, "--out", folder / "chain"
        ),
        "`tfq-qcnn predict --counts`": _command("predict", saved, *counts, "--length", length),
        "`hardware.plan`": lambda: qc.hardware.plan(model, length),
        "`tfq-qcnn plan`": _command("plan", saved, "--length", length, "--out", folder / "plan"),
    }


def measured(_):
    """Each table's title gives the usual size."""
    for work in (_one_record, _sweep, _device):
        times = {}
        for name, scale in (("usual", 1), ("× 10", 10)):
            with tempfile.TemporaryDirectory() as folder:
                times[name] = {key: seconds(job) for key, job in work(Path(folder), scale).items()}
        yield f"{work.__doc__[:-1]}, s", pd.DataFrame(times).rename_axis("work").reset_index()
