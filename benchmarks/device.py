"""The ternary task on a noisy virtual processor: `python -m benchmarks.device`.

Every head gets the same treatment. It is trained through shots and readout error, its head is
refitted on the device's counts for a fifth of the training states, and it is tested on new ones.
"""

import sys

import numpy as np

import tfq_qcnn as qc
from benchmarks.__main__ import show
from benchmarks.fits import fitted, table

SHOTS = 1000


def run(data, head, seed, processor_name):
    options = {"depth": 1, "shots": 100, "readout_error": [(0.03, 0.08)], "partners": False}
    (one,) = fitted(data.train, data.train[:0], [seed], head=head, **options)
    model = one.model
    processor = qc.hardware.Processor(processor_name, seed=seed)
    calibration, test = data.train.split(0.2, seed)[1], data.test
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
    row = {
        "head": head,
        **scores,
        "fidelity": fidelities.mean(),
        "depth": compiled.depth,
        "two-qubit gates": compiled.two_qubit_gates,
    }
    return [row]


if __name__ == "__main__":
    from benchmarks import device

    data, name = qc.datasets.ternary_phases(), (sys.argv[1:] or ["rainbow"])[0]
    jobs = [
        (data, head, seed, name)
        for head in ("evidence", "attention", "plain", "temperature", "dense")
        for seed in range(10)
    ]
    results = table(device.run, jobs)
    show(
        f"Test accuracy on {name} at {SHOTS} shots, %",
        results.groupby("head", sort=False).mean().reset_index(),
    )
