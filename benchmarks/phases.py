"""Phases found without labels: `python -m benchmarks.phases STAGE [ARGUMENT ...]`.

| Stage | Scores |
|---|---|
| `lines FIRST COUNT` | `discover` on random free-fermion lines, from the seed `FIRST` on |
| `textbook [NAME ...]` | the same on interacting chains |
| `planes [NAME ...]` | the same on planes with a known diagram |
| `solver FIRST COUNT` | the energies of random chains, against the best product state |
| `gaps` | two boundaries of the Rydberg chain, by SciPy alone |
| `torus` | two layouts of the circuit on the 4 × 4 Ising model |

All settings are the defaults, and all but `torus` run in one process.
"""

import sys
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import brentq, linear_sum_assignment

import tfq_qcnn as qc
from benchmarks.__main__ import show
from benchmarks.known_answers import TEXTBOOK, best_product, free_fermion_line, random_chain
from tfq_qcnn.datasets import sweep

ALONE = SimpleNamespace(map=map)


def _discovered(family, couplings, **options):
    """What is found on the infinite chain, and the CPU seconds that it takes."""
    start = time.process_time()
    examples = sweep(family, "infinite", couplings, executor=ALONE, **options)
    return qc.discover(examples, executor=ALONE), time.process_time() - start


def lines(first="3000", count="100"):
    right, errors, bars, widths, times = 0, [], [], [], []
    for seed in range(int(first), int(first) + int(count)):
        family, values, places = free_fermion_line(seed)
        found, taken = _discovered(family, {"g": values})
        ours, uncertainties = found.boundaries[["g", "uncertainty"]].to_numpy(float).T
        times.append(taken)
        if len(ours) == len(places):
            right += 1
            errors += [*abs(ours - places)]
            bars += [*uncertainties]
            widths += [*uncertainties / np.ptp(values)]
        print(seed, f"{taken:.1f} s", places, ours, uncertainties, np.ptp(values), flush=True)
    scores = {
        "right number of boundaries": f"{right} of {count}",
        "inside the uncertainty": f"{np.less(errors, bars).sum()} of {len(bars)}",
        "median uncertainty, % of the range": 100 * np.median(widths),
        "median CPU s": np.median(times),
    }
    show("Random free-fermion lines", pd.DataFrame([scores]))


def textbook(*names):
    for name in names or TEXTBOOK:
        terms, options, span, known = TEXTBOOK[name]
        found, taken = _discovered(qc.physics.Family(terms, **options), {"g": np.linspace(*span)})
        columns = ["g", "uncertainty", "kind", "from", "to"]
        print(f"\n{name}: known {known}, phases {found.labels.classes}, {taken:.0f} CPU s")
        print(found.boundaries[columns].to_string(index=False), *found.doubts, sep="\n", flush=True)


def planes(*names):
    """The sweeps are as rough as those of `tfq-qcnn discover`. A point without a label is wrong."""
    unit, ternary = np.linspace(0, 1, 30), qc.datasets.ternary_phases(4)
    sweeps = {
        "cluster_zz": (ternary.train + ternary.test).couplings,
        "cluster_xx": {"g_zxz": 1, "g_x": 1.6 * unit, "g_xx": 3.2 * unit - 1.6},
        "annni": {"J": 1, "kappa": unit, "h": 2 * unit},
    }
    for name in names or sweeps:
        found, taken = _discovered(name, sweeps[name], max_bond=16, max_discarded=1e-2)
        couplings = found.examples.couplings
        truth, labels = qc.physics.FAMILIES[name].phase(couplings), np.array(found.labels)
        if name == "cluster_xx":
            # Its reference does not part the antiferromagnet from the paramagnet.
            truth += (truth == 1) & (couplings[:, -1] < -0.9)
        both = pd.crosstab(labels[labels >= 0], truth[labels >= 0]).to_numpy()
        right = both[linear_sum_assignment(-both)].sum()
        print(f"\n{name}: {right} of {len(labels)} agree, {sum(labels < 0)} have no label.")
        print(found.labels.classes, both, *found.doubts, f"{taken:.0f} CPU s", sep="\n", flush=True)


def solver(first="2000", count="300"):
    """Every third chain is finite, with 16 to 32 sites."""
    rows = []
    for seed in range(int(first), int(first) + int(count)):
        patterns, couplings = random_chain(seed)
        length, start = None if seed % 3 else 16 + seed % 17, time.process_time()
        try:
            found = qc.ground_states(patterns, [couplings], length or "infinite", method="dmrg")
            energy = found.energies[0]
        except RuntimeError:
            energy = np.nan
        taken, bound = time.process_time() - start, best_product(patterns, couplings, length)
        scores = {"solved": np.isfinite(energy), "above": energy > bound + 1e-7 * abs(bound)}
        rows.append({"chain": "finite" if length else "infinite", "count": 1, **scores})
        print(seed, length, f"{taken:.1f} s", energy, bound, *scores.values(), flush=True)
    show("Random chains", pd.DataFrame(rows).groupby("chain").sum().reset_index())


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


def gaps():
    print(f"Rb = 2.364: {_gap_crossing(2.364, (18, 21), (1.5, 2.0)):.3f}")
    print(f"PXP: {_gap_crossing(0, (18, 20), (0.4, 0.9)):.3f}")


def _layout(data, grid):
    from benchmarks.fits import fitted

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


def torus():
    """Trained far from the infinite lattice's transition at h = 3.044, and tested across it."""
    from benchmarks.fits import table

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

    getattr(phases, sys.argv[1])(*sys.argv[2:])
