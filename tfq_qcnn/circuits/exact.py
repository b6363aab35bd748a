"""The exact QCNN of Cong, Choi and Lukin (arXiv:1810.03787), which has no parameters."""

from collections.abc import Iterator
from itertools import pairwise

import cirq

from tfq_qcnn.checks import check_count
from tfq_qcnn.circuits.layout import chain


def exact_qcnn(n_qubits: int, units: int = 1) -> tuple[cirq.Circuit, list[cirq.Qid]]:
    """The circuit that recognises the cluster phase, and its three readout qubits.

    Each unit corrects single X errors and keeps one qubit of three. The parity of the readout
    qubits is then `<ZXZ>` in the middle of those that remain.

    >>> circuit, readout = exact_qcnn(n_qubits=15, units=1)
    >>> readout
    [cirq.GridQubit(0, 4), cirq.GridQubit(0, 7), cirq.GridQubit(0, 10)]
    """
    active = chain(n_qubits)
    check_count("units", units, minimum=0)
    if n_qubits % 3**units or n_qubits < 3 ** (units + 1):
        raise ValueError(
            f"Expected a multiple of {3**units} qubits, and at least {3 ** (units + 1)}, for "
            f"{units} unit(s), but got {n_qubits}."
        )
    circuit = cirq.Circuit(cirq.I.on_each(active))
    for _ in range(units):
        circuit.append(_unit(active))
        active = active[1::3]
    readout = active[(len(active) - 3) // 2 :][:3]
    circuit.append(cirq.H(readout[1]))
    return circuit, readout


def _unit(qubits: list[cirq.Qid]) -> Iterator[cirq.OP_TREE]:
    left, kept, right = qubits[0::3], qubits[1::3], qubits[2::3]
    for row in (qubits, kept):
        bonds = list(pairwise(row))
        yield [cirq.CZ(*bond) for bond in bonds[0::2] + bonds[1::2]]
    yield cirq.H.on_each(left + right)
    yield map(cirq.TOFFOLI, left, right, kept)
    yield map(cirq.SWAP, right, left[1:])
    # A measurement that only controls a Z can wait, and is then never needed.
    yield map(cirq.CZ, left + right, kept + kept)
