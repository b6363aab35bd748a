"""OpenQASM 2 in the gates `u3` and `cz` alone, which every reader's `qelib1.inc` has."""

from collections.abc import Sequence

import cirq

from tfq_qcnn.circuits.native import native_circuit, unitaries


def to_qasm(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid]) -> str:
    """The circuit, which ends in one measurement. Bit `i` of `m_KEY` is its `i`-th qubit."""
    (measurement,) = filter(cirq.is_measurement, circuit.all_operations())
    gates = unitaries(op for op in circuit.all_operations() if op is not measurement)
    wire = {qubit: f"q[{index}]" for index, qubit in enumerate(qubits)}
    register = f"m_{cirq.measurement_key_name(measurement)}"
    lines = [
        "OPENQASM 2.0;",
        'include "qelib1.inc";',
        f"// Qubits: {', '.join(map(str, qubits))!r}",
    ]
    lines += [f"qreg q[{len(qubits)}];", f"creg {register}[{len(measurement.qubits)}];"]
    for operation in native_circuit(gates, cirq.CZ).all_operations():
        gate = "cz"
        if len(operation.qubits) == 1:
            first, tilt, last = cirq.deconstruct_single_qubit_matrix_into_angles(
                cirq.unitary(operation)
            )
            gate = f"u3({tilt:.12f},{last:.12f},{first:.12f})"
        lines.append(f"{gate} {','.join(map(wire.__getitem__, operation.qubits))};")
    lines += [f"measure {wire[q]} -> {register}[{i}];" for i, q in enumerate(measurement.qubits)]
    return "\n".join(lines) + "\n"
