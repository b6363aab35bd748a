"""`ground_states`: checks a sweep, and hands it to a solver part by part."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from tfq_qcnn import io
from tfq_qcnn.checks import Array, check_count, check_memory, refuse_rows, shape_error
from tfq_qcnn.options import Count, Options, Share, one_of, takes
from tfq_qcnn.physics import dmrg, exact
from tfq_qcnn.physics.terms import Term, pauli_sums
from tfq_qcnn.states import kind_of
from tfq_qcnn.states.mps import padded
from tfq_qcnn.workers import workers

Part = dict[str, Array]

_AMPLITUDES_A_PART = 2**20
_PARTS = 64


class Solver(Options):
    """How ground states are found."""

    method: Annotated[str, one_of("method", ["exact", "dmrg"])] = "exact"
    """`"exact"` for state vectors, or `"dmrg"` for matrix product states."""
    max_bond: Annotated[Count, Field(ge=2)] = 64
    """For DMRG, the largest bond dimension."""
    max_discarded: Share = 1e-4
    """For DMRG, the weight that a state may lose to it. A point that loses more is not solved."""

    def check_size(self, n_qubits: int, n_points: int, n_strings: int = 0) -> None:
        """Refuses a sweep that cannot fit in memory."""
        check_count("n_qubits", n_qubits, minimum=3 if self.method == "dmrg" else 1)
        what = f"Finding {n_points} ground state(s) of {n_qubits} qubits"
        if self.method == "dmrg":
            n_bytes = 32 * (n_points + 50) * int(n_qubits) * self.max_bond**2
            check_memory(what, n_bytes, "Lower max_bond.")
        else:
            n_bytes = (8 * n_points + 24 * n_strings + 100) << min(int(n_qubits), 64)
            check_memory(what, n_bytes, "Use fewer qubits or points, or method='dmrg'.")


@dataclass(frozen=True)
class GroundStates:
    """The result of a sweep. A point that was not solved has NaN in every array.

    Attributes:
        states: Vectors `(points, 2**n_qubits)`, or from DMRG `(points, n_qubits, bond, 2, bond)`.
        energies: `(points,)`.
        energy_changes: From DMRG, how far each energy moved in its last sweep.
        discarded_weights: From DMRG, the weight that each state lost to its bond dimension.
        failures: The reason for each point that was not solved, under its row.
    """

    states: Array
    energies: Array
    energy_changes: Array | None = None
    discarded_weights: Array | None = None
    failures: dict[int, str] = field(default_factory=dict)


@takes(Solver)
def ground_states(
    terms: Sequence[Term],
    couplings: ArrayLike,
    n_qubits: int,
    *,
    executor: Executor | None = None,
    checkpoints: io.PathLike | None = None,
    **options: Any,
) -> GroundStates:
    """Ground states of `sum_j couplings[p, j] * terms[j]` at each point `p`.

    Each state has a definite value of the Pauli symmetries that all terms share, and depends on
    its own point alone. Where the ground state is degenerate, it is the one nearest to the ground
    state at slightly larger couplings. Points that DMRG cannot solve are named in a warning, or in
    an error if it solves none.

    Args:
        terms: OpenFermion qubit or fermion operators, `cirq.PauliSum`s, or patterns that
            `pauli_term` reads. Each must be Hermitian.
        couplings: Real numbers of shape `(points, len(terms))`.
        n_qubits: The number of sites. Site 0 is the most significant bit, as in Cirq.
        executor: Spreads the points over other machines, such as Dask's `client.get_executor()`.
        checkpoints: A folder that keeps each part as it ends, so that a killed sweep resumes.

    >>> ground_states(["-ZZ", "-X"], [[1.0, 0.0], [1.0, 1.0]], n_qubits=2).energies.round(4)
    array([-1.    , -2.2361])
    """
    solver = Solver.checked(options)
    solver.check_size(n_qubits, 1)
    n_qubits = int(n_qubits)
    sums = pauli_sums(terms, n_qubits)
    points = _checked_couplings(couplings, len(sums))
    solver.check_size(n_qubits, len(points), sum(map(len, sums)))
    solve: Callable[[Array], Any]
    if solver.method == "exact":
        solve = functools.partial(exact.solve, sums, n_qubits)
        size = max(_AMPLITUDES_A_PART >> n_qubits, 4) if executor or checkpoints else len(points)
    else:
        each = dmrg.DMRGSolver(sums, n_qubits, solver.max_bond, solver.max_discarded)
        solve, size = functools.partial(dmrg.solve, each), -(-len(points) // _PARTS)

    rows = [points[first : first + size] for first in range(0, len(points), size)]
    known = io.digest([[[*term.items()] for term in sums], n_qubits, dict(solver)])
    names = (f"{io.digest([known, part.tolist()])}.npz" for part in rows)
    paths: list[Any] = (
        [Path(checkpoints, name) for name in names] if checkpoints else [None] * len(rows)
    )
    parts = {i: io.read_arrays(path) for i, path in enumerate(paths) if path and path.exists()}
    pending = {index: part for index, part in enumerate(rows) if index not in parts}
    with contextlib.ExitStack() as stack:
        if executor is None and solver.method != "exact" and len(pending) > 1:
            executor = stack.enter_context(workers(len(pending), dmrg.__name__))
        for index, found in _each(solve, pending, executor):
            parts[index] = _as_part(found, len(rows[index]), solver)
            if (path := paths[index]) and not isinstance(found, Exception):
                with io.atomic(path) as scratch:
                    np.savez(scratch, **parts[index])
    return _whole([parts[index] for index in range(len(rows))], points)


def _each(
    solve: Callable[[Array], Any], parts: dict[int, Array], executor: Executor | None
) -> Iterator[tuple[int, Any]]:
    """Each part's result as it ends, or the error that its worker ended in."""
    if executor is None:
        yield from zip(parts, map(solve, parts.values()))
        return
    futures = {executor.submit(solve, points): index for index, points in parts.items()}
    for future in as_completed(futures):
        yield futures.pop(future), future.exception() or future.result()


def _as_part(found: Any, count: int, solver: Solver) -> Part:
    if solver.method == "exact":
        if isinstance(found, Exception):
            raise found
        return {"states": found[0], "energies": found[1], "failures": np.full(count, "")}
    found = [str(found)] * count if isinstance(found, Exception) else found
    solved = [one for one in found if not isinstance(one, str)]
    numbers = np.reshape([one[1:] for one in solved], (-1, 3)).T
    return {
        **({"states": padded([one.state for one in solved])} if solved else {}),
        **dict(zip(("energies", "energy_changes", "discarded_weights"), numbers)),
        "failures": np.array([one if isinstance(one, str) else "" for one in found]),
    }


def _whole(parts: list[Part], points: Array) -> GroundStates:
    reasons = np.concatenate([part.pop("failures") for part in parts])
    failures = {int(row): str(reasons[row]) for row in np.flatnonzero(reasons)}
    lines = [f"At {points[row].tolist()}: {reason}" for row, reason in failures.items()]
    report = "\n".join([f"{len(lines)} of {len(points)} points were not solved.", *lines])
    if len(failures) == len(points):
        raise RuntimeError(report)
    parts = [part for part in parts if "states" in part]
    arrays = {name: [part[name] for part in parts] for name in parts[0]}
    states = kind_of(parts[0]["states"].shape).joined(arrays.pop("states"))
    whole = {"states": states, **{name: np.concatenate(some) for name, some in arrays.items()}}
    if failures:
        warnings.warn(report, RuntimeWarning, stacklevel=4)
        places = np.array(list(failures)) - np.arange(len(failures))
        whole = {name: np.insert(array, places, np.nan, 0) for name, array in whole.items()}
    return GroundStates(**whole, failures=failures)


def _checked_couplings(couplings: ArrayLike, n_terms: int) -> Array:
    points = np.asarray(couplings)
    if points.ndim != 2 or points.shape[1] != n_terms or not len(points):
        expected = f"(points, {n_terms}) for {n_terms} terms"
        raise shape_error("couplings", expected, points.shape, "Pass one point a row.")
    if points.dtype.kind not in "iufc":
        raise ValueError(f"Expected couplings that are numbers, but got {points.dtype} values.")
    refuse_rows(
        ~(np.isfinite(points) & (points.imag == 0)).all(axis=1),
        "Expected finite, real couplings, which keep the Hamiltonian Hermitian, but point {} has "
        "others.",
    )
    return points.real.astype(float)
