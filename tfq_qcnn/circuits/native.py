"""Rewrites unitaries as PhasedXZ gates and one two-qubit gate, which noise models cover."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator

import cirq
import numpy as np

from tfq_qcnn.circuits.elementary import as_operation, lower, narrower

Unitary = tuple[tuple[cirq.Qid, ...], np.ndarray]


def unitaries(operations: Iterable[cirq.Operation]) -> Iterator[Unitary]:
    """The operations as matrices on one or two qubits."""
    for operation in map(as_operation, lower(operations)):
        if len(operation.qubits) <= 2:
            yield operation.qubits, cirq.unitary(operation)
        else:
            yield from unitaries(narrower(operation))


def merged(gates: Iterable[Unitary], levels: int = 2) -> list[Unitary]:
    """As few two-qubit matrices as neighbours allow, then those of qubits that meet no other."""
    blocks: list[Unitary] = []
    latest: dict[cirq.Qid, int] = {}
    lone: dict[cirq.Qid, np.ndarray] = {}
    swap, one = np.arange(levels**2).reshape(levels, -1).T.ravel(), np.eye(levels)
    for qubits, matrix in gates:
        if len(qubits) == 1 and qubits[0] not in latest:
            lone[qubits[0]] = matrix @ lone.get(qubits[0], one)
            continue
        if qubits[0] not in latest or latest[qubits[0]] != latest.get(qubits[-1]):
            latest |= dict.fromkeys(qubits, len(blocks))
            blocks.append((qubits, np.kron(*(lone.pop(qubit, one) for qubit in qubits))))
        pair, before = blocks[latest[qubits[0]]]
        rows = slice(None) if qubits[0] == pair[0] else swap
        after = (matrix @ before[rows].reshape(len(matrix), -1)).reshape(before.shape)
        blocks[latest[qubits[0]]] = pair, after[rows]
    return blocks + [((qubit,), matrix) for qubit, matrix in lone.items()]


def native_circuit(gates: Iterable[Unitary], entangler: cirq.Gate) -> cirq.Circuit:
    """Moments of PhasedXZ gates and of `entangler`, in turn. It is `SQRT_ISWAP` or `CZ`."""
    moments: dict[int, list[cirq.Operation]] = defaultdict(list)
    free: dict[cirq.Qid, int] = defaultdict(int)
    turned: dict[cirq.Qid, np.ndarray] = {}

    def turn(qubit: cirq.Qid, moment: int) -> None:
        matrix = turned.pop(qubit, np.eye(2))
        if abs(np.trace(matrix)) < 2 - 1e-14:
            moments[moment].append(cirq.PhasedXZGate.from_matrix(matrix)(qubit))

    for qubits, matrix in merged(gates):
        parts = (
            [(0, matrix)]
            if len(qubits) == 1
            else _decomposed(matrix.astype(complex).tobytes(), entangler)
        )
        for place, part in parts:
            if place is not None:
                turned[qubits[place]] = part @ turned.get(qubits[place], np.eye(2))
                continue
            moment = max(free[qubit] for qubit in qubits)
            for qubit in qubits:
                turn(qubit, moment)
                free[qubit] = moment + 2
            moments[moment + 1].append(entangler(*qubits))
    for qubit in list(turned):
        turn(qubit, free[qubit])
    return cirq.Circuit.from_moments(*(moments[index] for index in sorted(moments)))


@functools.lru_cache(maxsize=1024)
def _decomposed(matrix: bytes, entangler: cirq.Gate) -> list[tuple[int | None, np.ndarray]]:
    """Matrices under the place of their qubit, or under `None` for the entangler."""
    (a, b), unitary = cirq.LineQubit.range(2), np.frombuffer(matrix, complex).reshape(4, 4)
    if entangler == cirq.CZ:
        parts = cirq.two_qubit_matrix_to_cz_operations(a, b, unitary, False, clean_operations=False)
    else:
        parts = list(cirq.two_qubit_matrix_to_sqrt_iswap_operations(a, b, unitary))
    return [
        (int(op.qubits[0] == b) if len(op.qubits) == 1 else None, cirq.unitary(op))
        for op in parts
        if op.qubits
    ]
