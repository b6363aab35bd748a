"""OpenQASM in the gates `u3` and `cz` alone, which every reader's standard library has.

Cirq's own writer cannot declare symbols as inputs, and copies the names of qubits unescaped.
"""

import re
from collections.abc import Mapping, Sequence

import cirq
import numpy as np
import sympy

from tfq_qcnn.circuits.elementary import symbols_of
from tfq_qcnn.circuits.native import narrow_gates, native_circuit

# Such a name can be no keyword, and no gate but those that begin with a u.
_SAFE_NAME = re.compile(r"(?![uU]\d$)[A-Za-z]+_?[0-9]+")
_FUNCTIONS = {"asin": "arcsin", "acos": "arccos", "atan": "arctan"}


def to_qasm(circuit: cirq.AbstractCircuit, qubits: Sequence[cirq.Qid]) -> str:
    """The circuit, which ends in one measurement. Bit `i` of `m_KEY` is its `i`-th qubit.

    It is OpenQASM 2, unless the circuit has symbols. Those become the inputs of OpenQASM 3, which
    version 2 does not have.
    """
    (measurement,) = filter(cirq.is_measurement, circuit.all_operations())
    gates = narrow_gates(op for op in circuit.all_operations() if op is not measurement)
    wire = {qubit: f"q[{index}]" for index, qubit in enumerate(qubits)}
    register, n_bits = f"m_{cirq.measurement_key_name(measurement)}", len(measurement.qubits)
    inputs = {
        symbol.name: symbol.name if _SAFE_NAME.fullmatch(symbol.name) else f"feature_{index}_"
        for index, symbol in enumerate(symbols_of(circuit))
    }
    if inputs:
        lines = ["OPENQASM 3.0;", 'include "stdgates.inc";']
        lines += [f"input float[64] {name};  // {symbol!r}" for symbol, name in inputs.items()]
    else:
        lines = ["OPENQASM 2.0;", 'include "qelib1.inc";']
    lines.append(f"// Qubits: {', '.join(map(str, qubits))!r}")
    lines += [f"qreg q[{len(qubits)}];", f"creg {register}[{n_bits}];"]
    for operation in native_circuit(gates, cirq.CZ).all_operations():
        gate = (
            _u3(operation.gate, inputs) if isinstance(operation.gate, cirq.PhasedXZGate) else "cz"
        )
        lines.append(f"{gate} {','.join(wire[qubit] for qubit in operation.qubits)};")
    lines += [f"measure {wire[q]} -> {register}[{i}];" for i, q in enumerate(measurement.qubits)]
    return "\n".join(lines) + "\n"


def _u3(gate: cirq.PhasedXZGate, inputs: Mapping[str, str]) -> str:
    axis = gate.axis_phase_exponent - 0.5
    angles = (np.pi * turns for turns in (gate.x_exponent, gate.z_exponent + axis, -axis))
    return f"u3({','.join(_formula(angle, inputs) for angle in angles)})"


def _formula(angle: float | sympy.Expr, inputs: Mapping[str, str]) -> str:
    """An angle in the arithmetic and the few functions that OpenQASM 3 has."""
    if not isinstance(angle, sympy.Expr):
        return f"{angle:.12f}"
    angle = angle.xreplace({old: sympy.Symbol(inputs[old.name]) for old in angle.free_symbols})
    if angle.has(sympy.Function, sympy.Max, sympy.Min):
        angle = angle.rewrite([sympy.sinh, sympy.cosh, sympy.tanh], sympy.exp)
        angle = angle.rewrite(sympy.atan2, sympy.atan).rewrite([sympy.Max, sympy.Min], sympy.Abs)
        angle = angle.replace(sympy.Abs, lambda value: sympy.sqrt(value**2, evaluate=False))
    return re.sub(
        r"\b(asin|acos|atan)\(", lambda name: f"{_FUNCTIONS[name[1]]}(", str(angle.evalf())
    )
