"""`ground_states`: checks a sweep and hands it to a solver."""

import functools
import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import openfermion
from numpy.typing import ArrayLike, NDArray

from tfq_qcnn.checks import check_choice, check_count, check_memory, shape_error
from tfq_qcnn.mps import joined
from tfq_qcnn.physics.exact import ExactSolver
from tfq_qcnn.physics.operators import Term, qubit_operators
from tfq_qcnn.physics.sectors import PauliSum, pauli_sum
from tfq_qcnn.workers import workers

_SHARE = 2**19
_DMRG_RUN = 10


@dataclass(frozen=True)
class GroundStates:
    """The result of a sweep.

    Attributes:
        states: Vectors `(points, 2**n_qubits)`, or from DMRG `(points, n_qubits, bond, 2, bond)`.
        energies: `(points,)`.
        energy_changes: From DMRG, how far each energy moved in its last sweep.
        discarded_weights: From DMRG, the weight that each state lost to its bond dimension.
    """

    states: NDArray[Any]
    energies: NDArray[np.float64]
    energy_changes: NDArray[np.float64] | None = None
    discarded_weights: NDArray[np.float64] | None = None


def ground_states(
    terms: Sequence[Term],
    couplings: ArrayLike,
    n_qubits: int,
    *,
    method: str = "exact",
    max_bond: int = 64,
    max_discarded: float = 1e-4,
    executor: Executor | None = None,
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
        method: `"exact"` for state vectors, or `"dmrg"` for matrix product states.
        max_bond: For DMRG, the largest bond dimension.
        max_discarded: For DMRG, the weight that a state may lose to it. More is an error.
        executor: Spreads the points over other machines, such as Dask's `client.get_executor()`.

    >>> ground_states(["-ZZ", "-X"], [[1.0, 0.0], [1.0, 1.0]], n_qubits=2).energies.round(4)
    array([-1.    , -2.2361])
    """
    check_count("n_qubits", n_qubits)
    check_choice("method", method, ["exact", "dmrg"])
    operators = qubit_operators(terms, n_qubits)
    points = _checked_couplings(couplings, len(operators))
    for index, operator in enumerate(operators):
        _check_hermitian(operator, index)
    n_qubits = int(n_qubits)
    sums = [pauli_sum(operator, n_qubits) for operator in operators]
    what = f"Finding {len(points)} ground state(s) of {n_qubits} qubits"
    if method == "dmrg":
        check_count("n_qubits", n_qubits, minimum=3)
        check_count("max_bond", max_bond, minimum=2)
        check_memory(what, 32 * (len(points) + 50) * n_qubits * max_bond**2, "Lower max_bond.")
        return _by_dmrg((sums, n_qubits, max_bond, max_discarded), points, executor)
    n_bytes = (8 * len(points) + 24 * sum(map(len, sums)) + 100) * 2**n_qubits
    check_memory(what, n_bytes, "Use fewer qubits or points, or method='dmrg'.")
    if executor is None:
        return GroundStates(*_exactly(sums, n_qubits, points))
    parts = _chunks(points, max(_SHARE >> n_qubits, 4))
    states, energies = zip(*executor.map(functools.partial(_exactly, sums, n_qubits), parts))
    return GroundStates(np.concatenate(states), np.concatenate(energies))


def _chunks(points: NDArray[Any], size: int) -> list[NDArray[Any]]:
    return [points[first : first + size] for first in range(0, len(points), size)]


def _exactly(terms: list[PauliSum], n_qubits: int, points: NDArray[Any]) -> tuple[Any, Any]:
    return ExactSolver(terms, n_qubits)(points)


def _by_dmrg(
    settings: tuple[Any, ...], points: NDArray[Any], executor: Executor | None
) -> GroundStates:
    # Runs of a fixed length keep the warm starts, and so the results, the same on any machine.
    parts = _chunks(points, _DMRG_RUN if len(points) > 2 * _DMRG_RUN else -(-len(points) // 2))
    if executor is None and len(parts) > 1:
        with workers(len(parts), "tfq_qcnn.physics.dmrg") as (pool, _):
            return _by_dmrg(settings, points, pool)
    runs = (executor.map if executor else map)(functools.partial(_dmrg_run, settings), parts)
    states, *numbers = zip(*itertools.chain.from_iterable(runs))
    return GroundStates(joined(states), *map(np.array, numbers))


def _dmrg_run(settings: tuple[Any, ...], points: NDArray[Any]) -> list[tuple[Any, ...]]:
    # quimb takes seconds to import, which only those who run it should pay.
    from tfq_qcnn.physics.dmrg import DMRGSolver

    return [tuple(found) for found in DMRGSolver(*settings)(points)]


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
