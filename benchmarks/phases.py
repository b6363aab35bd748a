"""Phases found without labels: `python -m benchmarks.phases STAGE FOLDER`.

`known` compares `discover` with known diagrams, `examples` runs and checks the shipped problem
files, `gaps` finds two of their boundaries in another way, and `torus` compares
two layouts on the 4 × 4 Ising model.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq, linear_sum_assignment

import tfq_qcnn as qc
from benchmarks.__main__ import show
from benchmarks.fits import fitted, table
from benchmarks.heads import infinite
from benchmarks.timing import seconds
from tfq_qcnn.datasets import sweep

FILES = Path(__file__).parents[1] / "datasets"
ROUGH = {"max_bond": 16, "max_discarded": 1e-2}


def known(folder):
    ternary, short = infinite(folder), qc.datasets.ternary_phases()
    field, ising, unit = np.linspace(0, 1.6, 30), np.linspace(-1.6, 1.6, 30), np.linspace(0, 1, 30)
    sets = {
        "Eq. 7": ternary.train + ternary.test,
        "Eq. 6": sweep(
            "cluster_xx", "infinite", {"g_zxz": 1, "g_x": field, "g_xx": ising}, **ROUGH
        ),
        "ANNNI": sweep("annni", "infinite", {"J": 1, "kappa": unit, "h": 2 * unit}, **ROUGH),
        "Eq. 7, 9 open spins": short.train + short.test,
        "Ising, h from 1.2 to 3": sweep("ising", "infinite", {"J": 1, "h": 1.2 + 1.8 * unit}),
        "XXZ, delta from 0 to 2": sweep(
            "xxz", "infinite", {"J": 1, "delta": 2 * unit, "h": 0}, **ROUGH
        ),
        "Ising": sweep("ising", "infinite", {"J": 1, "h": 0.1 + 1.9 * unit}),
    }
    rows = []
    for name, examples in sets.items():
        found, truth = qc.discover(examples), np.array(examples.labels)
        # The reference of Eq. 6 does not part the antiferromagnet from the paramagnet.
        truth += (name == "Eq. 6") & (truth == 1) & (examples.couplings[:, -1] < -0.9)
        both = pd.crosstab(np.array(found.labels), truth).to_numpy()
        agreement = 100 * both[linear_sum_assignment(-both)].sum() / len(examples)
        rows.append({"chain": name, "points": len(truth), "phases": len(both), "%": agreement})
    show("Discovery", pd.DataFrame(rows))
    print(found.boundaries[["h", "uncertainty"]])


def examples(folder):
    for name in ("alternating_xxz", "rydberg"):
        command = ["train", FILES / f"{name}.toml", "--out", folder / name, "--overwrite"]
        taken = seconds(
            lambda c=command: subprocess.run([sys.executable, "-m", "tfq_qcnn", *c], check=True)
        )
        print(f"{name}: {taken:.0f} s")
    for name, lines in {
        "alternating_xxz": [{"delta": d, "Jp": np.linspace(0.2, 2.5, 24)} for d in (0.5, 3)],
        "rydberg": [{"Delta": np.linspace(0.5, 3.5, 24), "Rb": 2.364}],
    }.items():
        family = qc.datasets.load(folder / name / "data.npz").train.family
        for line in lines:
            found = qc.discover(sweep(family, "infinite", line, max_bond=32, max_discarded=1e-2))
            print(found.boundaries[[*line, "uncertainty"]])
    # With only the blockade of neighbours, the chain is the PXP model.
    blockade = qc.physics.Family({"1 / 2": "X", "Delta": "-N", "200": "NN"})
    found = qc.discover(sweep(blockade, "infinite", {"Delta": np.linspace(-0.5, 2, 24)}))
    print(found.boundaries[["Delta", "uncertainty"]])


def _gap_crossing(radius, sizes, guess):
    """Where `size × gap` is the same on two blockaded rings, by SciPy alone."""

    def ring(size):
        def turned(states, by):
            return (states << by | states >> size - by) & 2**size - 1

        states = np.arange(2**size)
        states = states[states & turned(states, 1) == 0]
        pairs = [
            (radius / k) ** 6 * np.bitwise_count(states & turned(states, k)) for k in range(2, 6)
        ]
        rows, sites = np.nonzero(states[:, None] >> np.arange(size) & 1)
        lowered = np.searchsorted(states, states[rows] ^ 1 << sites)
        drive = sparse.csr_array((np.full(len(rows), -0.5), (rows, lowered)), [len(states)] * 2)
        return lambda detuning: (
            size
            * np.ptp(
                sparse.linalg.eigsh(
                    drive
                    + drive.T
                    + sparse.diags(sum(pairs) - detuning * np.bitwise_count(states)),
                    2,
                    which="SA",
                )[0]
            )
        )

    short, long = map(ring, sizes)
    return brentq(lambda detuning: short(detuning) - long(detuning), *guess, xtol=1e-4)


def gaps(_):
    print(f"Rb = 2.364: {_gap_crossing(2.364, (18, 21), (1.5, 2.0)):.3f}")
    print(f"PXP: {_gap_crossing(0, (18, 20), (0.4, 0.9)):.3f}")


def _layout(data, grid):
    rows = []
    for one in fitted(
        data.train, data.test, range(5), model={"grid": grid}, epochs=60, head="evidence", shots=100
    ):
        compiled = qc.hardware.Processor("weber").compile(one.model.quantum.measured_circuit())
        place = qc.boundaries(one.predictions["test"], data.test)["h"].mean()
        costs = {"native gates": compiled.two_qubit_gates, "depth": compiled.depth}
        scores = {"accuracy": 100 * one.scores["test_accuracy"], "boundary": place}
        rows.append({"layout": "grid" if grid else "chain", **scores, **costs})
    return rows


def torus(_):
    """Trained far from the infinite lattice's transition at h = 3.044, and tested across it."""
    family = qc.physics.Family({"J": "-ZZ", "h": "-X"}, periodic=True, lattice="square")

    def line(*ranges):
        found = sweep(family, 16, {"J": 1, "h": np.concatenate([np.linspace(*r) for r in ranges])})
        phases = found.couplings[:, 1] > 3.044
        return found.labelled(qc.datasets.labels.Labels(phases, ["ordered", "paramagnetic"]))

    data = qc.datasets.Dataset(line((0.5, 2, 12), (3.5, 5, 12)), line((0.5, 5, 46)))
    print(qc.discover(data.test).boundaries[["h", "uncertainty"]])
    results = table(_layout, [(data, [4, 4]), (data, None)])
    show("100 shots, five seeds", results.groupby("layout").mean().reset_index())


if __name__ == "__main__":
    from benchmarks import phases

    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    getattr(phases, sys.argv[1])(Path(sys.argv[2]))
