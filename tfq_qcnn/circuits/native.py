"""Rewrites circuits as PhasedXZ gates and one two-qubit gate, which noise models cover."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cirq
import numpy as np
import sympy

from tfq_qcnn.checks import Array
from tfq_qcnn.circuits.diagonal import diagonalised
from tfq_qcnn.circuits.elementary import Rotation, lower, narrower
from tfq_qcnn.circuits.fusion import fusable

# A single-qubit gate whose trace is this near to 2 in size is the identity, but for rounding.
_IDENTITY = 1e-14


class Gate(NamedTuple):
    """A matrix on one or two qubits. On one, `Z**exponent` may follow it, to hold symbols."""

    qubits: tuple[cirq.Qid, ...]
    matrix: Array
    exponent: sympy.Expr | None = None


def narrow_gates(operations: Iterable[cirq.Operation]) -> Iterator[Gate]:
    """The operations as gates on one or two qubits, up to a global phase."""
    for step in lower(operations):
        if isinstance(step, Rotation):
            yield from _with_symbols(step)
        elif len(step.qubits) <= 2:
            yield Gate(step.qubits, cirq.unitary(step))
        else:
            yield from narrow_gates(narrower(step))


def _with_symbols(rotation: Rotation) -> Iterator[Gate]:
    """Each Z string of the rotation is a Z rotation of its parity, which CNOTs gather."""
    into_basis, rates = diagonalised(rotation)
    yield from narrow_gates(into_basis)
    for string, rate in rates.items():
        if string:
            gathering = [cirq.CNOT(qubit, string[-1]) for qubit in string[:-1]]
            yield from narrow_gates(gathering)
            yield Gate(string[-1:], np.eye(2), -2 * rate / np.pi * rotation.exponent)
            yield from narrow_gates(gathering)
    yield from narrow_gates(cirq.inverse(operation) for operation in into_basis)


def merged(gates: Iterable[Gate], levels: int = 2) -> list[Gate]:
    """Multiplies out each run of gates on one pair, on both sides of any gate with symbols.

    A qubit has `levels` states: 2, or 4 for the Pauli coefficients of a density matrix.
    """
    gates = list(gates)
    swap = np.arange(levels**2).reshape(levels, -1).T.ravel()
    products = []
    for qubits, places in fusable([gate.qubits for gate in gates]):
        product = identity = np.eye(levels ** len(qubits))
        for gate in (gates[place] for place in places):
            if gate.exponent is None:
                # The gate's first qubit has to be the most significant one of the rows.
                rows = slice(None) if gate.qubits[0] == qubits[0] else swap
                product = gate.matrix @ product[rows].reshape(len(gate.matrix), -1)
                product = product.reshape(identity.shape)[rows]
            else:
                products += [Gate(qubits, product), gate]
                product = identity
        products.append(Gate(qubits, product))
    return products


def native_circuit(gates: Iterable[Gate], entangler: cirq.Gate) -> cirq.Circuit:
    """Moments of PhasedXZ gates and of `entangler`, in turn. It is `SQRT_ISWAP` or `CZ`."""
    # Even moments hold single-qubit gates, and odd ones the entangler.
    moments: dict[int, list[cirq.Operation]] = defaultdict(list)
    free: dict[cirq.Qid, int] = defaultdict(int)
    pending: dict[cirq.Qid, Array] = {}

    def rotate(qubit: cirq.Qid, moment: int, exponent: sympy.Expr | None = None) -> None:
        matrix, free[qubit] = pending.pop(qubit, np.eye(2)), moment + 2
        if exponent is not None:
            gate = _phased_xz(matrix.astype(complex).tobytes())
            moments[moment].append(gate.with_z_exponent(gate.z_exponent + exponent)(qubit))
        elif abs(np.trace(matrix)) < 2 - _IDENTITY:
            moments[moment].append(_phased_xz(matrix.astype(complex).tobytes())(qubit))

    for qubits, matrix, exponent in (
        part for gate in merged(gates) for part in _decomposed(gate, entangler)
    ):
        if len(qubits) == 2:
            moment = max(free[qubit] for qubit in qubits)
            for qubit in qubits:
                rotate(qubit, moment)
            moments[moment + 1].append(entangler(*qubits))
            continue
        pending[qubits[0]] = matrix @ pending.get(qubits[0], np.eye(2))
        if exponent is not None:
            rotate(qubits[0], free[qubits[0]], exponent)
    for qubit in list(pending):
        rotate(qubit, free[qubit])
    return cirq.Circuit.from_moments(*(moments[index] for index in sorted(moments)))


@functools.lru_cache(maxsize=1024)
def _phased_xz(matrix: bytes) -> cirq.PhasedXZGate:
    """The gate of a single-qubit matrix. A circuit along a chain has the same few at every site."""
    return cirq.PhasedXZGate.from_matrix(np.frombuffer(matrix, complex).reshape(2, 2))


def _decomposed(gate: Gate, entangler: cirq.Gate) -> list[Gate]:
    """Single-qubit gates, and `entangler` as the only gate on two."""
    if len(gate.qubits) == 1:
        return [gate]
    parts = _cartan(gate.matrix.astype(complex).tobytes(), entangler)
    return [Gate(tuple(gate.qubits[at] for at in places), matrix) for places, matrix in parts]


@functools.lru_cache(maxsize=1024)
def _cartan(matrix: bytes, entangler: cirq.Gate) -> list[tuple[list[int], Array]]:
    """Cirq's KAK decomposition of a two-qubit matrix, with each part's qubits as 0 and 1."""
    (a, b), unitary = cirq.LineQubit.range(2), np.frombuffer(matrix, complex).reshape(4, 4)
    if entangler == cirq.CZ:
        parts = cirq.two_qubit_matrix_to_cz_operations(a, b, unitary, False, clean_operations=False)
    else:
        parts = list(cirq.two_qubit_matrix_to_sqrt_iswap_operations(a, b, unitary))
    return [([(a, b).index(q) for q in op.qubits], cirq.unitary(op)) for op in parts if op.qubits]
