"""Chooses the recipe `best` on validation data: `python -m benchmarks.tuning`.

Every head gets the same grid. The ternary task validates on a quarter of its training points. The
binary one trains on a line, so it validates on 600 random points of the plane, off the test grid.
"""

import itertools

import numpy as np
import pandas as pd

import tfq_qcnn as qc
from benchmarks.__main__ import show
from tfq_qcnn.studies.settings import Training
from tfq_qcnn.workers import workers

GRIDS = {
    "ternary": {
        "span": [32, 64, 128, 512],
        "learning_rate": [0.01, 0.03],
        "batch_size": [96],
        "circuit": [{}],
    },
    "binary": {
        "span": [32, 64, 256],
        "learning_rate": [0.02],
        "batch_size": [None],
        "circuit": [
            {},
            {"depth": 1},
            {"depth": 4},
            {"shared": True},
            {"convolution": "so4"},
            {"pool_size": 3},
        ],
    },
}


def run(train, validation, head, seed, span, learning_rate, batch_size, circuit):
    from tfq_qcnn.studies.fitting import fit, scores

    scale = span if head == "dense" else span / 2
    model = qc.qcnn_classifier(
        9, train.classes, head=head, initial_scale=scale, seed=seed, **circuit
    )
    fit(model, train, train[:0], Training(learning_rate=learning_rate, batch_size=batch_size))
    settings = {"head": head, "span": span, "learning rate": learning_rate, "circuit": str(circuit)}
    return settings | scores(model.predict(validation.states, verbose=0), validation, "validation")


if __name__ == "__main__":
    from benchmarks import tuning

    plane = np.random.default_rng(0).uniform([1, 0, -1.6], [1, 1.6, 1.6], (600, 3))
    data = {
        "binary": (
            qc.datasets.binary_phases(resolution=2).train,
            qc.datasets.sweep("cluster_xx", 9, plane),
        ),
        "ternary": qc.datasets.ternary_phases().train.split(0.25),
    }
    with workers(2, "tfq_qcnn.models") as (pool, _):
        for task, parts in data.items():
            grid = itertools.product(
                ("attention", "temperature", "dense"), range(2), *GRIDS[task].values()
            )
            results = pd.DataFrame(
                pool.map(tuning.run, *zip(*((*parts, *point) for point in grid)))
            )
            show(
                task,
                results.groupby(["head", "span", "learning rate", "circuit"])
                .mean()
                .reset_index()
                .assign(validation_accuracy=lambda t: 100 * t.validation_accuracy),
            )
