import numpy as np
import pytest

from tfq_qcnn.physics import Family, ascent, charts, krylov
from tfq_qcnn.physics.energies import Point, energy_of
from tfq_qcnn.physics.infinite import InfiniteSolver
from tfq_qcnn.physics.series import Metric
from tfq_qcnn.physics.solvers import SolverOptions
from tfq_qcnn.physics.uniform import UniformState, isometries


def solver_of(terms, **options):
    family = Family(terms, **options)
    return InfiniteSolver(family.system("infinite"), SolverOptions()), family.couplings([[]])[0]


def random_point(seed):
    random = np.random.default_rng(seed)
    solver, couplings = solver_of({"1": "XX + 0.4 YZ - 0.7 ZXZ + 0.3 Y"})
    operator, shape = solver.operator(couplings)[0], (1 + seed % 3, 2, 10, 10, 2)
    state = UniformState.of(isometries(random.normal(size=shape) @ [1, 1j]))
    metric = Metric.of(state.weights, np.eye(10)[None], 0)
    point = Point(operator, state.tensors, np.array([np.eye(10) / 10, 0j * np.eye(10)]), metric, 0)
    point.differentiate()
    return random, state, metric, point


@pytest.mark.parametrize("seed", range(3))
def test_a_path_falls_as_fast_as_the_gradient_says(seed, monkeypatch):
    monkeypatch.setattr(charts, "_GRADIENT_RESIDUAL", 1e-5)
    monkeypatch.setattr(charts, "_STEP_RESIDUAL", 1e-5)
    monkeypatch.setattr(charts, "_LEAK", 0)
    random, state, metric, point = random_point(seed)
    chart = charts.TwoLevelChart(point, metric, lambda vector: vector)
    vector = chart.gradient + 0.03 * random.normal(size=chart.gradient.shape)
    # Only the matrices on the bonds move, and not along the state itself.
    vector[:, :20] = 0
    roots = metric.roots
    vector[:, 20:] -= roots * (roots * vector[:, 20:]).sum(axis=(1, 2), keepdims=True)
    path = chart.path(vector)

    def energy(length):
        # The polar factor is the nearest isometry.
        outer, _, inner = np.linalg.svd(point.matrices + path.at(length), full_matrices=False)
        tensors = (outer @ inner).reshape(state.tensors.shape)
        return energy_of(point.operator, UniformState.of(tensors))

    assert point.energy == pytest.approx(energy(0), abs=1e-8)
    assert (energy(-1e-4) - energy(1e-4)) / 4e-4 == pytest.approx(path.slope, rel=1e-3)
    assert np.vdot(chart.gradient, vector).real / state.period == pytest.approx(path.slope, 1e-3)


@pytest.mark.parametrize("size, dtype", [(30, float), (30, complex), (2400, float)])
def test_a_series_sums_all_that_decays(size, dtype):
    random = np.random.default_rng(size)
    values = random.uniform(-0.9, 0.99, size).astype(dtype)
    if dtype is complex:
        values *= np.exp(1j * random.normal(size=size))
    values[0], source = 1, random.normal(size=size).astype(dtype)

    def step(vector):
        return (values * vector).astype(vector.dtype)

    found = krylov.series(step, source, np.eye(1, size)[0], 1e-9, 0)
    np.testing.assert_allclose(found, np.r_[0, source[1:] / (1 - values[1:])], atol=1e-6)


@pytest.mark.parametrize("seed", range(2))
def test_a_large_bond_nears_the_energy_of_free_fermions_from_above(seed):
    anisotropy, field = np.random.default_rng(seed).uniform([0.02, 0], [0.1, 1])
    solver, couplings = solver_of({"1": f"-{1 + anisotropy} XX - {1 - anisotropy} YY - {field} Z"})
    waves = np.pi * (np.arange(10**4) + 0.5) / 10**4
    exact = -np.hypot(field + 2 * np.cos(waves), 2 * anisotropy * np.sin(waves)).mean()
    (operator, scale), small = solver.operator(couplings), solver.contest(couplings, 16)[-1]
    large = ascent.grown(operator, small.state, 32)
    assert -1e-10 < large.energy * scale - exact < (small.energy * scale - exact) / 10


def test_an_exact_state_stays_exact_at_a_large_bond():
    bond = "Sx Sx + Sy Sy + Sz Sz"
    solver, couplings = solver_of({"1": f"3 ({bond}) + ({bond})^2"}, site="spin-1")
    (operator, scale), found = solver.operator(couplings), solver.contest(couplings, 16)[-1]
    while found.state.bond < 32:
        found = ascent.grown(operator, found.state, 2 * found.state.bond)
    assert found.energy * scale == pytest.approx(-2, abs=1e-7)


def test_a_stiff_term_does_not_stall_the_descent():
    # A ground state's energy is concave in a coupling, so a point that stalled stands out.
    energies = []
    for detuning in np.linspace(0.654, 0.6566, 5):
        solver, couplings = solver_of({"0.5": "X", "200": "NN", str(detuning): "-N"})
        found = solver.contest(couplings, 16)[-1]
        energies.append(found.energy * solver.operator(couplings)[1])
    bends = np.diff(energies, 2)
    assert bends.max() < 0 and np.ptp(bends) < 2e-7
