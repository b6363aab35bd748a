import functools

import numpy as np
import pytest
from reference import Here

import tfq_qcnn as qc
from tfq_qcnn.physics import stiffness


@pytest.mark.parametrize("seed", range(3))
def test_a_variance_is_that_of_the_dense_matrix(seed):
    random = np.random.default_rng(seed)
    operator = random.normal(size=(4, 3, 2, 2, 3, 2)) @ [1, 1j]
    states = random.normal(size=(4, 2, 2)) @ [1, 1j]
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    first, *middle, last = operator
    matrix = np.einsum("aix,xbjy,yckz,zdl->abcdijkl", first[0], *middle, last[..., 2])
    state = functools.reduce(np.kron, states)
    image = matrix.reshape(16, 16) @ state
    expected = np.linalg.norm(image - np.vdot(state, image) * state) ** 2
    assert stiffness.variance(operator, states, 0, 2) == pytest.approx(expected)


@pytest.mark.parametrize("blockade", [3e3, 2e4])
def test_a_blockade_gives_the_infinite_pxp_chain(blockade):
    # A perfect blockade has -0.60356 a site on long rings, and a finite one adds about -0.58 / V.
    found = qc.ground_states(["X", "NN"], [[1, blockade]], "infinite", executor=Here())
    assert found.energies[0] == pytest.approx(-0.60356 - 0.58 / blockade, abs=1e-5)


@pytest.mark.parametrize("blockade", [1e4, 1e6])
def test_a_blockade_leaves_dmrg_at_the_dense_energy(blockade):
    def on(*matrices, at):
        return functools.reduce(
            np.kron, [np.eye(2**at), *matrices, np.eye(2 ** (9 - at - len(matrices)))]
        )

    x, n = np.eye(2)[::-1], np.diag([0, 1])
    matrix = sum(on(x, at=at) for at in range(9)) + blockade * sum(
        on(n, n, at=at) for at in range(8)
    )
    found = qc.ground_states(["X", "NN"], [[1, blockade]], 9, method="dmrg", executor=Here())
    assert found.energies[0] == pytest.approx(np.linalg.eigvalsh(matrix)[0], abs=1e-6)
