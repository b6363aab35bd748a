"""Labelled ground states along a line or over a grid of couplings."""

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfq_qcnn.checks import check_choice, check_memory
from tfq_qcnn.datasets.examples import Examples
from tfq_qcnn.io import PathLike
from tfq_qcnn.options import takes
from tfq_qcnn.physics import Family, families, ground_states
from tfq_qcnn.physics.solve import INFINITE, Solver

WINDOW = 4


@takes(Solver)
def sweep(
    family: str | Family,
    n_qubits: int | str,
    couplings: Mapping[str, Any] | ArrayLike,
    *,
    label: str | None = None,
    executor: Executor | None = None,
    checkpoints: PathLike | None = None,
    **options: Any,
) -> Examples:
    """Ground states of a family, labelled by its reference phases where it has them.

    A point that cannot be solved is left out, and named in a warning.

    Args:
        family: A name from `physics.FAMILIES`, or a `physics.Family`.
        n_qubits: The number of sites, or `"infinite"`, which gives windows of 4 by default.
        couplings: A number or a list for each coupling by name, of which every combination is
            taken, or else the points themselves, of shape `(points, terms)`.
        label: The phase of all these points, in place of the reference.
        executor: As for `ground_states`.
        checkpoints: As for `ground_states`.

    >>> line = sweep("ising", 6, {"J": 1, "h": [0.2, 0.4, 2.0]})
    >>> line.states.shape, line.labels, line.classes
    ((3, 64), array([0, 0, 1]), ('ordered', 'paramagnetic'))
    """
    family = families.family(family)
    points = grid(family, couplings) if isinstance(couplings, Mapping) else couplings
    if n_qubits == INFINITE and not options.get("window"):
        options["window"] = WINDOW
    Solver.checked(options).check_size(n_qubits, 1)
    found = ground_states(
        family.operators(n_qubits),
        points,
        n_qubits,
        executor=executor,
        checkpoints=checkpoints,
        **options,
    )
    solved = np.isfinite(found.energies) if found.failures else slice(None)
    states, points = found.states[solved], np.real(points).astype(float)[solved]
    labels, classes = family.phase(points), family.phases
    if label is not None:
        classes = classes if label in classes else (label,)
        labels = np.full(len(points), classes.index(label))
    return Examples(states, labels, classes, points, family)


def grid(family: Family, values: Mapping[str, ArrayLike]) -> NDArray[Any]:
    """Every combination of `values`, of shape `(points, terms)`, with the last coupling fastest."""
    for name in values:
        check_choice("coupling", name, family.terms)
    for name in family.terms:
        if name not in values:
            raise ValueError(
                f"Expected a value for each of {list(family.terms)}, but {name!r} has none."
            )
    axes = [np.ravel(values[name]) for name in family.terms]
    count = math.prod(map(len, axes))
    check_memory(f"A grid of {count:,} points", 64 * len(axes) * count, "Use fewer points.")
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))
