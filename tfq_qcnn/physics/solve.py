"""`ground_states`: checks a sweep and hands it to a solver."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import openfermion
from numpy.typing import ArrayLike, NDArray

from tfq_qcnn.checks import check_choice, check_count, check_memory, shape_error
from tfq_qcnn.physics.exact import ExactSolver
from tfq_qcnn.physics.operators import Term, qubit_operators
from tfq_qcnn.physics.sectors import pauli_sum


class GroundStates(NamedTuple):
    """`states` of shape `(points, 2**n_qubits)`, and `energies` of shape `(points,)`."""

    states: NDArray[Any]
    energies: NDArray[np.float64]


def ground_states(
    terms: Sequence[Term], couplings: ArrayLike, n_qubits: int, *, method: str = "exact"
) -> GroundStates:
    """Ground states of `sum_j couplings[p, j] * terms[j]` at each point `p`.

    Each state has a definite value of the Pauli symmetries that all terms share, and depends on
    its own point alone. Where the ground state is degenerate, it is the one nearest to the ground
    state at slightly larger couplings.

    Args:
        terms: OpenFermion qubit or fermion operators, `cirq.PauliSum`s, or patterns that
            `pauli_term` reads. Each must be Hermitian.
        couplings: Real numbers of shape `(points, len(terms))`.
        n_qubits: The number of sites. Site 0 is the most significant bit, as in Cirq.
        method: `"exact"`.

    >>> ground_states(["-ZZ", "-X"], [[1.0, 0.0], [1.0, 1.0]], n_qubits=2).energies.round(4)
    array([-1.    , -2.2361])
    """
    check_count("n_qubits", n_qubits)
    check_choice("method", method, ["exact"])
    operators = qubit_operators(terms, n_qubits)
    points = _checked_couplings(couplings, len(operators))
    for index, operator in enumerate(operators):
        _check_hermitian(operator, index)
    n_strings = sum(len(operator.terms) for operator in operators)
    check_memory(
        f"Finding {len(points)} ground state(s) of {n_qubits} qubits",
        (8 * len(points) + 24 * n_strings + 100) * 2 ** int(n_qubits),
        "Use fewer qubits or fewer points.",
    )
    solver = ExactSolver([pauli_sum(operator, n_qubits) for operator in operators], int(n_qubits))
    return GroundStates(*solver(points))


def _checked_couplings(couplings: ArrayLike, n_terms: int) -> NDArray[np.float64]:
    points = np.asarray(couplings)
    if points.ndim != 2 or points.shape[1] != n_terms or not len(points):
        expected = f"(points, {n_terms}) for {n_terms} terms"
        raise shape_error("couplings", expected, points.shape, "Pass one point a row.")
    if points.dtype.kind not in "iufc":
        raise ValueError(f"Expected couplings that are numbers, but got {points.dtype} values.")
    bad = np.flatnonzero(~(np.isfinite(points) & (points.imag == 0)).all(axis=1))
    if len(bad):
        raise ValueError(
            "Expected finite, real couplings, which keep the Hamiltonian Hermitian, but point "
            f"{bad[0]} is {points[bad[0]].tolist()}."
        )
    return points.real.astype(float)


def _check_hermitian(operator: openfermion.QubitOperator, index: int) -> None:
    weights = np.array(list(operator.terms.values()), complex)
    if not np.isfinite(weights).all():
        raise ValueError(f"Expected finite weights, but term {index} holds NaN or infinity.")
    if abs(weights.imag).sum() > 1e-12 * abs(weights).sum():
        raise ValueError(
            f"Expected Hermitian terms, but term {index} is not Hermitian. "
            "Add its Hermitian conjugate to it."
        )
