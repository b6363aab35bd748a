"""Fuses steps into cells: runs of gates on the same two or three qubits."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cirq
import numpy as np
import scipy.linalg
import sympy
from numpy.typing import NDArray

from tfq_qcnn.circuits.elementary import Rotation, Step


class Factor(NamedTuple):
    """The matrix `fixed + exp(1j * rate * exponent) * turning` on `qubits`.

    A noise channel's is twice as many qubits wide, since it acts on a ket and a bra.
    """

    qubits: tuple[int, ...]
    fixed: NDArray[Any]
    turning: NDArray[Any]
    rate: float = 0.0
    exponent: sympy.Expr | None = None


@dataclass
class Cell:
    """Factors in the order they act. `active` masks the qubits that they can flip."""

    qubits: tuple[int, ...]
    factors: list[Factor] = field(default_factory=list)
    active: int = 0


def fuse(steps: Sequence[Step], qubits: Sequence[cirq.Qid]) -> list[Cell]:
    """Cells in an order in which they can act, with qubits numbered by their place in `qubits`."""
    number = {qubit: index for index, qubit in enumerate(qubits)}
    cells: list[Cell] = []
    latest: dict[int, Cell] = {}
    for step in steps:
        wires = tuple(number[qubit] for qubit in step.qubits)
        factors, flipped = _factors(step, wires)
        cell = latest.get(wires[0])
        if cell is None or any(latest.get(wire) is not cell for wire in wires):
            cell = Cell(wires)
            for wire in wires:
                if wire in latest and len(latest[wire].qubits) == 1:
                    cell.factors += latest[wire].factors
                    cell.active |= latest[wire].active
                    latest[wire].factors = []
                latest[wire] = cell
            cells.append(cell)
        cell.factors += factors
        cell.active |= sum(1 << wires[place] for place in flipped)
    return [cell for cell in cells if cell.factors]


def backwards(cells: Sequence[Cell], n_qubits: int) -> list[Cell]:
    """The cells that take an operator back through `cells`, as a state of twice the qubits.

    Qubit `q` is a bit of the operator's row, and `q + n_qubits` the same bit of its column.
    """

    def both(qubits: tuple[int, ...]) -> tuple[int, ...]:
        return (*qubits, *(qubit + n_qubits for qubit in qubits))

    def doubled(one: Factor) -> list[Factor]:
        ket = one._replace(fixed=one.fixed.T, turning=one.turning.T)
        if len(one.fixed) > 2 ** len(one.qubits):
            return [ket._replace(qubits=both(one.qubits))]
        columns = both(one.qubits)[len(one.qubits) :]
        return [ket, Factor(columns, ket.fixed.conj(), ket.turning.conj(), -one.rate, one.exponent)]

    return [
        Cell(
            both(cell.qubits),
            [part for factor in cell.factors[::-1] for part in doubled(factor)],
            cell.active | cell.active << n_qubits,
        )
        for cell in cells[::-1]
    ]


def _factors(step: Step, wires: tuple[int, ...]) -> tuple[list[Factor], list[int]]:
    if not isinstance(step, Rotation) and not cirq.has_unitary(step):
        channel = np.sum([np.kron(kraus, kraus.conj()) for kraus in cirq.kraus(step)], axis=0)
        return [Factor(wires, channel, np.zeros_like(channel))], list(range(len(wires)))
    if not isinstance(step, Rotation):
        unitary = cirq.unitary(step)
        return [Factor(wires, unitary, np.zeros_like(unitary))], _flipped(unitary)
    parts, flipped = _spectrum(step.family, step.global_shift, step.control_values)
    return [Factor(wires, *part, step.exponent) for part in parts], flipped


@functools.cache
def _spectrum(
    family: type[cirq.EigenGate], global_shift: float, control_values: tuple[int, ...]
) -> tuple[list[tuple[NDArray[Any], NDArray[Any], float]], list[int]]:
    """Splits a rotation into commuting factors, one for each eigenvalue but the first."""
    components = family()._eigen_components()
    # Only a control can reveal a global phase.
    shift = global_shift if control_values else -components[0][0]
    chosen = functools.reduce(np.kron, [np.eye(2)[value] for value in control_values], np.ones(1))
    parts = []
    for turns, projector in components:
        if turns + shift:
            turning = scipy.linalg.block_diag(*(weight * projector for weight in chosen))
            parts.append((np.eye(len(turning)) - turning, turning, np.pi * (turns + shift)))
    return parts, _flipped(sum(abs(turning) for _, turning, _ in parts))


def _flipped(matrix: Any) -> list[int]:
    """The places of the qubits in which `matrix` is not diagonal."""
    rows, columns = np.nonzero(abs(matrix) > 1e-14)
    width = len(matrix).bit_length() - 1
    return [place for place in range(width) if ((rows ^ columns) >> (width - 1 - place) & 1).any()]
