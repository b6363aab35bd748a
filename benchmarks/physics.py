"""Ground states of a sweep, beside SciPy's `eigsh` on matrices built once, and beside TeNPy."""

import itertools
import time
from types import SimpleNamespace
from unittest import mock

import numpy as np
import openfermion
import pandas as pd
from scipy.sparse.linalg import eigsh
from threadpoolctl import threadpool_limits

import tfq_qcnn as qc
from tfq_qcnn.datasets.sweeps import grid
from tfq_qcnn.physics import ascent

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


def _tenpy(point, n_qubits, bond, tolerance):
    """The cluster-Ising chain's energy, a site if the chain is infinite."""
    import tenpy

    is_infinite = n_qubits == "infinite"

    class Cluster(tenpy.CouplingMPOModel):
        default_lattice = "Chain"

        def init_sites(self, _):
            return tenpy.SpinHalfSite(None)

        def init_terms(self, _):
            letters = ("Sigmaz", "Sigmax", "Sigmaz")
            self.add_multi_coupling(point[0], [(name, at, 0) for at, name in enumerate(letters)])
            self.add_onsite(-point[1], 0, "Sigmax")
            self.add_coupling(-point[2], 0, "Sigmaz", 0, "Sigmaz", 1)

    shape = {"L": 2, "bc_MPS": "infinite"} if is_infinite else {"L": n_qubits}
    model = Cluster(shape)
    state = tenpy.MPS.from_lat_product_state(model.lat, [[np.array([0.8, 0.6])]])
    options = {"max_E_err": tolerance, "max_S_err": 1.0, "max_sweeps": 200, "max_trunc_err": 1.0}
    options["trunc_params"] = {"chi_max": bond, "svd_min": 1e-6}
    return tenpy.TwoSiteDMRGEngine(state, model, options).run()[0]


def dmrg(_):
    """The cluster-Ising chain beside TeNPy, on one thread each.

    At each point TeNPy is charged only for the fastest of nine settings that comes as near to the
    exact energy as we do, or within 1e-6 a site. If none does, it is charged for the nearest.
    """
    points, rows = qc.datasets.ternary_phases(4).test.couplings[7::30], []
    terms = qc.physics.FAMILIES["cluster_zz"].operators
    alone = SimpleNamespace(map=map)
    for n_qubits, chosen in (("infinite", points), (32, points[::2]), (100, points[::4])):
        sites, ours, theirs, errors = 1 if n_qubits == "infinite" else n_qubits, 0, 0, []
        for point in chosen:
            with threadpool_limits(1):
                start = time.perf_counter()
                found = qc.ground_states(
                    terms(n_qubits), [point], n_qubits, method="dmrg", executor=alone
                )
                ours += time.perf_counter() - start
                exact = _free_fermions(point, n_qubits)
                errors.append(abs(found.energies[0] - exact) / sites)
                tries = []
                for bond, tolerance in itertools.product((8, 16, 32), (1e-5, 1e-7, 1e-9)):
                    start = time.perf_counter()
                    error = abs(_tenpy(point, n_qubits, bond, tolerance) - exact) / sites
                    tries.append((max(error, errors[-1], 1e-6), time.perf_counter() - start))
                    if tries[-1][0] == max(errors[-1], 1e-6) and tolerance == 1e-5:
                        break
            theirs += min(tries)[1]
        times = {"ours": ours / len(chosen), "TeNPy": theirs / len(chosen), "gain": theirs / ours}
        rows.append({"spins": str(n_qubits), **times, "our largest error a site": max(errors)})
    yield "DMRG, s a point", pd.DataFrame(rows)


def _ising_energy(field):
    return -abs(field + np.exp(2j * np.pi * (np.arange(10**6) + 0.5) / 10**6)).mean()


def _large_cases():
    """Terms, TeNPy's model with its conserved charge, its start, and the energy if it is known."""
    import tenpy

    chain, spins = {"L": 2, "bc_MPS": "infinite"}, "Sx Sx + Sy Sy + Sz Sz"
    neel = [["up"], ["down"]]

    def spin_one(d):
        model = tenpy.SpinChain(chain | {"S": 1, "D": d, "conserve": "Sz"})
        return qc.physics.Family({"1": spins, str(d): "Sz^2"}, site="spin-1"), model, neel

    def xxz(delta):
        model = tenpy.SpinChain(chain | {"Jx": 4, "Jy": 4, "Jz": 4 * delta, "conserve": "Sz"})
        return qc.physics.Family({"1": "XX + YY", str(delta): "ZZ"}), model, neel

    ising = tenpy.TFIChain(chain | {"g": 1.002, "conserve": "parity"})
    return {
        "Ising, h = 1.002": (
            *(qc.physics.Family({"1": "-XX", "1.002": "-Z"}), ising, [["up"]]),
            _ising_energy(1.002),
        ),
        "Heisenberg": (*xxz(1.0), 1 - 4 * np.log(2)),
        "XXZ, delta = 1.2": (*xxz(1.2), None),
        # White and Huse, Phys. Rev. B 48, 3844.
        "spin 1": (*spin_one(0.0), -1.401484038971),
        "spin 1, D = 0.9": (*spin_one(0.9), None),
    }


def _tenpy_course(model, start, bond, patience):
    """The CPU time and the energy after each check of a run that doubles its bond, as ours does."""
    import tenpy

    state = tenpy.MPS.from_lat_product_state(model.lat, start)
    bonds = {4 * step: min(16 << step, bond) for step in range(4)}
    options = {"chi_list": bonds, "N_sweeps_check": 4, "mixer": False}
    options["trunc_params"] = {"svd_min": 1e-7}
    engine, began = tenpy.TwoSiteDMRGEngine(state, model, options), time.process_time()
    engine.pre_run_initialize()
    while time.process_time() - began < patience:
        energy = engine.run_iteration()[0]
        yield time.process_time() - began, energy


def large_bonds(_):
    """Infinite chains at the bond dimensions 64 and 128, in CPU seconds on one thread each.

    TeNPy conserves its charge, and stops when its error first falls to 1.5 times ours. Without an
    exact energy, errors count from ours at twice the bond. It is given 12 times our time.
    """
    rows, alone = [], SimpleNamespace(map=map)
    for name, (family, model, start, exact) in _large_cases().items():
        terms, couplings = family.written_out("infinite"), family.couplings([[]])
        found = {}
        for bond in (64, 128) if exact else (64, 128, 192):
            began = time.process_time()
            options = {"max_bond": bond, "executor": alone}
            with mock.patch.object(ascent, "UNNEEDED", 1e-12):
                energy = qc.ground_states(terms, couplings, "infinite", **options).energies[0]
            found[bond] = time.process_time() - began, energy
        best = exact or found.pop(192)[1]
        for bond, (ours, energy) in found.items():
            error = max(abs(energy - best), 1e-11)
            with threadpool_limits(1):
                for latest in _tenpy_course(model, start, bond, 12 * ours):
                    if abs(latest[1] - best) < 1.5 * error:
                        break
            theirs, estimate = latest
            errors = {"our error": error, "its error": abs(estimate - best)}
            times = {"ours": ours, "TeNPy": theirs, "gain": theirs / ours}
            rows.append({"chain": name, "bond": str(bond), **times, **errors})
    yield "Infinite chains at large bonds, s a point", pd.DataFrame(rows)


def _free_fermions(point, n_qubits):
    g_zxz, g_x, g_zz = point
    if n_qubits == "infinite":
        waves = np.exp(2j * np.pi * (np.arange(10**5) + 0.5) / 10**5)
        return -abs(g_x - g_zz * waves + g_zxz * waves**2).mean()
    hopping = sum(g * np.eye(n_qubits, k=k) for k, g in enumerate((g_x, -g_zz, g_zxz)))
    return -np.linalg.svd(hopping, compute_uv=False).sum()
