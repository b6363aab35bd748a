import numpy as np
import pytest
from reference import Here, needs_tenpy
from scipy.integrate import quad

import tfq_qcnn as qc
from tfq_qcnn.physics import FAMILIES, Family


def solved(family, points, **options):
    terms, couplings = family.operators("infinite"), family.couplings(points)
    return qc.ground_states(terms, couplings, "infinite", executor=Here(), **options)


def free_fermions(g_zxz, g_x, g_zz):
    def dispersion(k):
        return abs(g_x - g_zz * np.exp(1j * k) - g_zxz * np.exp(2j * k) * -1)

    return -quad(dispersion, 0, np.pi, limit=200)[0] / np.pi


@pytest.mark.parametrize(
    "point, error",
    [((3, 0.5, 0.5), 1e-6), ((0.5, 3, 0.5), 1e-6), ((0.5, 0.5, 3), 1e-6), ((0, 1, 1), 1e-4)],
)
def test_energies_match_free_fermions(point, error):
    (energy,) = solved(FAMILIES["cluster_zz"], [point]).energies
    assert energy == pytest.approx(free_fermions(*point), abs=error)


def test_an_ordered_window_is_the_symmetric_mixture_with_pfeutys_correlation():
    h = 0.6
    (window,) = solved(FAMILIES["ising"], [[1, h]], window=2).states
    correlation = quad(lambda k: (1 + h * np.cos(k)) / abs(1 + h * np.exp(1j * k)), 0, np.pi)[0]
    assert window.diagonal() @ [1, -1, -1, 1] == pytest.approx(correlation / np.pi, abs=1e-5)
    assert window.diagonal() @ [1, 1, -1, -1] == pytest.approx(0, abs=1e-9)


def test_periods_of_three_and_four_are_found():
    rydberg = Family({"1 / 2": "X", "delta": "-N", "Rb**6": {"pattern": "NN", "power": 6}})
    (crystal,) = solved(rydberg, [[4, 2.4]], window=3).states
    np.testing.assert_allclose(crystal.diagonal()[[1, 2, 4]], 1 / 3, atol=0.03)
    antiphase = solved(FAMILIES["annni"], [[1, 1, 0]], window=4)
    assert antiphase.energies[0] == pytest.approx(-1)
    np.testing.assert_allclose(antiphase.states[0].diagonal()[[3, 6, 9, 12]], 1 / 4, atol=1e-6)


def test_a_point_that_is_not_solved_is_named():
    with pytest.warns(RuntimeWarning, match=r"At \[1.0, 1.0, 0.0\]"):
        found = solved(FAMILIES["xxz"], [[1, 1, 0], [1, 0, 9]], max_bond=2, window=2)
    assert list(found.failures) == [0] and np.isnan(found.energies[0])


@needs_tenpy
def test_an_interacting_chain_matches_tenpy():
    import tenpy

    couplings = {"Jx": 4, "Jy": 4, "Jz": 12, "hx": 2, "conserve": None}
    model = tenpy.SpinChain({"L": 2, "bc_MPS": "infinite", **couplings})
    state = tenpy.MPS.from_lat_product_state(model.lat, [["up"], ["down"]])
    options = {"trunc_params": {"chi_max": 16}, "max_E_err": 1e-9, "max_S_err": 1e-3}
    expected, _ = tenpy.TwoSiteDMRGEngine(state, model, options).run()
    (energy,) = solved(Family({"J": "XX + YY + 3 ZZ", "h": "-X"}), [[1, 1]]).energies
    assert energy == pytest.approx(expected, abs=1e-6)
