"""The ternary task on a noisy virtual processor: `python -m benchmarks.device`.

Every head gets the same treatment. It is trained through shots and readout error, its head is
refitted on the device's counts for a few training states, and it is tested on held-out states.
"""

import sys

import numpy as np
import pandas as pd

import tfq_qcnn as qc
from benchmarks.__main__ import show
from tfq_qcnn.studies.settings import Training
from tfq_qcnn.workers import workers

SHOTS = 1000


def run(data, head, seed, processor_name):
    from tfq_qcnn.studies.fitting import fit

    options = {"depth": 1, "shots": 100, "readout_error": (0.03, 0.08)}
    model = qc.qcnn_classifier(
        9,
        data.classes,
        head=head,
        n_attention=int(head != "plain" and head != "dense"),
        seed=seed,
        **options,
    )
    fit(model, data.train, data.train[:0], Training(learning_rate=0.05, batch_size=None))
    processor = qc.hardware.Processor(processor_name, seed=seed)
    # Each seed has its own third of the test set, so together they use all of it.
    calibration, test = data.train.split(0.05, seed)[1], data.test[seed::3]
    circuits, fidelities = qc.hardware.shallow_circuits((calibration + test).states)
    known, unseen = np.split(
        qc.hardware.measure(model, circuits, processor, shots=SHOTS), [len(calibration)]
    )
    compiled = processor.compile(circuits[0] + model.quantum.measured_circuit())
    predictions = {
        "no noise": qc.rebuild(model, shots=SHOTS).predict(test.states, verbose=0),
        "device": qc.hardware.predict_from_counts(model, unseen),
        "device, head refitted": qc.hardware.predict_from_counts(
            qc.hardware.refit_head(model, known, calibration.labels), unseen
        ),
    }
    scores = {
        name: 100 * np.mean(found.argmax(axis=1) == test.labels)
        for name, found in predictions.items()
    }
    return {
        "head": head,
        **scores,
        "fidelity": fidelities.mean(),
        "depth": compiled.depth,
        "two-qubit gates": compiled.two_qubit_gates,
    }


if __name__ == "__main__":
    from benchmarks import device

    data, name = qc.datasets.ternary_phases(), (sys.argv[1:] or ["rainbow"])[0]
    jobs = [
        (data, head, seed, name)
        for head in ("attention", "plain", "temperature", "dense")
        for seed in range(3)
    ]
    with workers(len(jobs), "tfq_qcnn.models") as (pool, _):
        results = pd.DataFrame(pool.map(device.run, *zip(*jobs)))
    show("Each run", results)
    show(
        f"Test accuracy on {name} at {SHOTS} shots, %",
        results.groupby("head", sort=False).mean().reset_index(),
    )
