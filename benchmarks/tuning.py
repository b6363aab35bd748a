"""Chooses the recipe `best` on validation data: `python -m benchmarks.tuning`.

Every head gets the same grid. The ternary task validates on a quarter of its training points. The
binary one trains on a line, so it validates on 600 random points of the plane, off the test grid.
"""

import itertools

import numpy as np

import tfq_qcnn as qc
from benchmarks.__main__ import show
from benchmarks.fits import fitted, table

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


def run(train, validation, head, span, learning_rate, batch_size, circuit):
    settings = {"head": head, "learning_rate": learning_rate, "batch_size": batch_size, **circuit}
    settings |= {"initial_scale": span if head == "dense" else span / 2, "partners": False}
    shown = {"head": head, "span": span, "learning rate": learning_rate, "circuit": str(circuit)}
    return [
        shown | {"loss": one.scores["test_loss"], "accuracy": 100 * one.scores["test_accuracy"]}
        for one in fitted(train, validation, range(2), **settings)
    ]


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
    for task, parts in data.items():
        grid = itertools.product(("attention", "temperature", "dense"), *GRIDS[task].values())
        results = table(tuning.run, [(*parts, *point) for point in grid])
        show(
            task, results.groupby(["head", "span", "learning rate", "circuit"]).mean().reset_index()
        )
