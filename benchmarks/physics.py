"""Ground states of a sweep, beside SciPy's `eigsh` on real term matrices that are built once."""

import time

import numpy as np
import openfermion
import pandas as pd
from scipy.sparse.linalg import eigsh

import tfq_qcnn as qc
from tfq_qcnn.datasets.sweeps import grid

_SAMPLE = {9: 512, 16: 12}


def ground_states(_):
    """SciPy is timed on an even sample of the points, and its time scaled to all of them."""
    field, ising = np.linspace(0, 1.6, 64), np.linspace(-1.6, 1.6, 64)
    line = np.linspace(0.01, 2.99, 100)
    rows = []
    for name, n_qubits, points in (
        ("cluster_xx", 9, {"g_zxz": 1, "g_x": field, "g_xx": ising}),
        ("cluster_zz", 9, {"g_zxz": 1, "g_x": field + 0.01, "g_zz": ising + 1.61}),
        ("cluster_xx", 16, {"g_zxz": 1, "g_x": 0.8, "g_xx": np.linspace(-1.6, 1.6, 100)}),
        ("cluster_zz", 16, np.c_[3 - line, line, np.ones(100)]),
        ("ising", 16, {"J": 1, "h": line}),
        ("cluster_xx", 20, {"g_zxz": 1, "g_x": 0.8, "g_xx": [-1.2, -0.5, 0.2, 1.0]}),
    ):
        family = qc.physics.FAMILIES[name]
        terms = family.operators(n_qubits)
        points = grid(family, points) if isinstance(points, dict) else points
        start = time.perf_counter()
        energies = qc.ground_states(terms, points, n_qubits).energies
        row = {
            "work": f"`{name}`, {n_qubits} spins, {len(points)} points",
            "ours": time.perf_counter() - start,
        }
        if n_qubits in _SAMPLE:
            matrices = [
                openfermion.get_sparse_operator(term, n_qubits).real.tocsr() for term in terms
            ]
            sample = np.linspace(0, len(points) - 1, _SAMPLE[n_qubits]).astype(int)
            start = time.perf_counter()
            hamiltonians = (
                sum(c * matrix for c, matrix in zip(point, matrices)) for point in points[sample]
            )
            theirs = [eigsh(hamiltonian, 1, which="SA")[0][0] for hamiltonian in hamiltonians]
            row["eigsh"] = (time.perf_counter() - start) * len(points) / len(sample)
            row |= {
                "gain": row["eigsh"] / row["ours"],
                "largest energy difference": abs(theirs - energies[sample]).max(),
            }
        rows.append(row)
    yield "Ground states, s", pd.DataFrame(rows)
