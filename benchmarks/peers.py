"""Us beside the other libraries, each in a process of its own, after checking that all agree."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import tfq_qcnn as qc
from benchmarks.cases import case
from tfq_qcnn.optional import available

PEERS = ("tensorcircuit", "pennylane")
SIZES = ((9, 40), (9, 630), (12, 256), (16, 32), (20, 4))


def measure(libraries, jobs, peer_python=None):
    """`{library: [result of each (job, case)]}`."""
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        arguments = []
        for index, (job, arrays) in enumerate(jobs):
            np.savez(Path(folder, f"{index}.npz"), **arrays)
            arguments.append(f"{job}:{folder}/{index}.npz")
        for library in libraries:
            python, script = (
                (peer_python, "run_peers") if library in PEERS else (sys.executable, "run_keras")
            )
            keras = {"TF_USE_LEGACY_KERAS": "1"} if "tfq" in library else {}
            command = [python, "-m", f"benchmarks.{script}", library, *arguments]
            done = subprocess.run(command, capture_output=True, text=True, env=os.environ | keras)
            if done.returncode:
                sys.exit(done.stderr)
            results[library] = json.loads(done.stdout.splitlines()[-1])
    for same in zip(*results.values()):
        losses = [result["loss"] for result in same]
        if not np.ptp(losses) < 2e-4:
            sys.exit(f"The libraries disagree: {dict(zip(results, losses))}")
    return results


def _row(name, results, index, key, unit):
    values = {library: found[index][key] / unit for library, found in results.items()}
    best = min(value for library, value in values.items() if "ours" not in library)
    return {"work": name, **values, "gain": best / values["ours"]}


def steps(peer_python):
    """Loss and gradient."""
    libraries = ["ours", *PEERS, *["tfq", "ours on tfq"] * available("tensorflow_quantum")]
    found = {
        f"{n} × {batch}": measure(libraries, [("step", case(n, batch))], peer_python)
        for n, batch in SIZES
    }
    for title, key, unit in (
        ("Step, ms", "time", 1e-3),
        ("Time to the first step, s", "first", 1),
        ("Peak memory, GB", "memory", 1e9),
    ):
        yield (
            title,
            pd.DataFrame([_row(name, results, 0, key, unit) for name, results in found.items()]),
        )


def interfaces(peer_python):
    """Other circuits and states, training and prediction."""
    ternary = case(9, 630, examples=qc.datasets.ternary_phases().train)
    grid = case(9, 4096, examples=qc.datasets.binary_phases().test)
    jobs = {
        "step, 9 × 630, real states": ("step", ternary),
        "step, 9 × 630, shared parameters": ("step", case(9, 630, kind="shared")),
        "step, 9 × 630, own circuit": ("step", case(9, 630, kind="own")),
        "step, 14 × 64, own circuit": ("step", case(14, 64, kind="own")),
        "step, 11 × 300": ("step", case(11, 300)),
        "step, 9 × 16": ("step", case(9, 16)),
        "`predict_on_batch`, 9 × 4096": ("predict", grid),
        "SavedModel, 9 × 4096": ("served", grid),
        "`predict_on_batch`, 9 × 1": ("predict", case(9, 1)),
        "SavedModel, 9 × 1": ("served", case(9, 1)),
    }
    libraries = ["ours", *PEERS]
    results = measure(libraries, jobs.values(), peer_python)
    yield (
        "Other work, ms",
        pd.DataFrame([_row(name, results, i, "time", 1e-3) for i, name in enumerate(jobs)]),
    )

    results = measure(libraries, [("fit", ternary)], peer_python)
    helped = results | measure(["ours"], [("fit_batches", ternary)])
    rows = [_row("NumPy arrays", results, 0, "time", 1), _row("`qc.batches`", helped, 0, "time", 1)]
    yield "`model.fit`, 300 epochs of the ternary task with compilation, s", pd.DataFrame(rows)


def memory(_):
    """How our memory grows with depth, width and batch."""
    rows = []
    for n_qubits, batch, depth in ((20, 4, 2), (20, 4, 8), (20, 4, 24), (24, 4, 2), (20, 256, 2)):
        (found,) = measure(["ours"], [("step", case(n_qubits, batch, depth=depth))])["ours"]
        rows.append(
            {
                "work": f"{n_qubits} × {batch}, depth {depth}",
                "states, GB": 8e-9 * batch * 2**n_qubits,
                "peak, GB": found["memory"] / 1e9,
                "step, s": found["time"],
            }
        )
    yield "Memory of the whole process", pd.DataFrame(rows)
