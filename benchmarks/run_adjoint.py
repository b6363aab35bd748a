"""Qulacs and PennyLane Lightning: `python -m benchmarks.run_adjoint LIBRARY`.

Their adjoint method differentiates one observable of one state. So each state takes a forward
pass for its table, and an adjoint pass for the observable that the loss makes of that table.
"""

import itertools
import sys

import numpy as np
from scipy.linalg import hadamard
from scipy.special import softmax

from benchmarks.timing import serve

PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def rotations(case):
    """Each `exp(i angle string / 2)`, as its qubits, their Paulis from 1 to 3, and the angle."""
    angles = case["rates"] * case["parameters"][case["places"]]
    for pair, projectors, own in zip(case["pairs"], case["projectors"], angles):
        for projector, angle in zip(projectors, own):
            for letters in list(itertools.product(range(4), repeat=2))[1:]:
                weight = np.vdot(np.kron(*PAULIS[[*letters]]), projector).real / 2
                if abs(weight) > 1e-6:
                    kept = np.flatnonzero(letters)
                    yield pair[kept].tolist(), np.take(letters, kept).tolist(), weight * angle


def qulacs_passes(case, turns):
    import qulacs

    n_qubits, measured = len(turns), case["measured"].tolist()
    circuit, state = qulacs.ParametricQuantumCircuit(n_qubits), qulacs.QuantumState(n_qubits)
    # Its adjoint pass starts from all zeros, so the product state is part of the circuit.
    for qubit, (y, z) in enumerate(turns * np.pi):
        cos, sin, phase = np.cos(y / 2), np.sin(y / 2), np.exp(1j * z)
        circuit.add_dense_matrix_gate(qubit, [[cos, -sin], [phase * sin, phase * cos]])
    for gate in rotations(case):
        circuit.add_parametric_multi_Pauli_rotation_gate(*gate)

    def forward():
        state.set_zero_state()
        circuit.update_quantum_state(state)
        chances = abs(state.get_vector().reshape([2] * n_qubits)) ** 2
        return np.einsum(chances, range(n_qubits)[::-1], measured)

    def backward(weights):
        observable = qulacs.Observable(n_qubits)
        for bits, weight in zip(itertools.product((0, 1), repeat=3), hadamard(8) @ weights / 8):
            observable.add_operator(weight, " ".join(f"Z {q}" for q, b in zip(measured, bits) if b))
        return circuit.backprop(observable)

    return forward, backward


def lightning_passes(case, state):
    import pennylane as qml

    n_qubits, measured = len(state).bit_length() - 1, case["measured"].tolist()
    device = qml.device("lightning.qubit", wires=n_qubits, c_dtype=np.complex64)
    own = {"X": qml.RX, "Y": qml.RY, "Z": qml.RZ}
    own |= {"XX": qml.IsingXX, "YY": qml.IsingYY, "ZZ": qml.IsingZZ}
    operations = [qml.StatePrep(state, range(n_qubits), normalize=True)]
    for qubits, letters, angle in rotations(case):
        word = "".join("IXYZ"[letter] for letter in letters)
        if word in own:
            operations.append(own[word](-angle, qubits))
        else:
            # Z times another Pauli, of which its adjoint method knows the controlled form.
            operations.append(qml.ctrl(own[word[1]](2 * angle, qubits[1]), qubits[0]))
            operations.append(own[word[1]](-angle, qubits[1]))

    def backward(weights):
        observable = qml.expval(qml.Hermitian(np.diag(weights), measured))
        trained = range(1, len(operations))
        return device.compute_derivatives(
            qml.tape.QuantumScript(operations, [observable], trainable_params=trained)
        )

    table = qml.tape.QuantumScript(operations, [qml.probs(measured)])
    return lambda: device.execute(table), backward


def step(case):
    if sys.argv[1] == "qulacs":
        passes = [qulacs_passes(case, turns) for turns in case["turns"]]
    else:
        passes = [lightning_passes(case, state) for state in case["states"]]

    def one(forward, backward, label):
        table = np.reshape(forward(), (2, 4)).astype(float)
        reached = table.sum(axis=1, keepdims=True)
        chances = softmax((table / reached).sum(axis=0))
        error = chances - np.eye(4)[label]
        backward(((error - (table / reached) @ error[:, None]) / reached).ravel())
        return -np.log(chances[label])

    return lambda: np.mean([one(*both, label) for both, label in zip(passes, case["labels"])])


serve({"step": step})
