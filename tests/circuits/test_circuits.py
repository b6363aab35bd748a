import cirq
import numpy as np
import pytest
from reference import random_states

import tfq_qcnn as qc
from tfq_qcnn.circuits import CONVOLUTIONS, exact_qcnn, prepare_state, projectors, qcnn


@pytest.mark.parametrize("pool_size", [2, 3])
@pytest.mark.parametrize("n_qubits", range(3, 14))
def test_every_qubit_feeds_the_targets_and_dropped_ones_end_as_controls(n_qubits, pool_size):
    n_targets = 1 + n_qubits % 3
    circuit, dropped, targets = qcnn(
        n_qubits, n_targets=n_targets, attention=n_qubits - n_targets, pool_size=pool_size
    )
    assert len(targets) == n_targets and {*dropped, *targets} == circuit.all_qubits()
    reached = set(targets)
    for operation in reversed(list(circuit.all_operations())):
        reached |= set(operation.qubits) if reached & set(operation.qubits) else set()
    assert len(reached) == n_qubits
    for qubit in dropped:
        last = [op for op in circuit.all_operations() if qubit in op.qubits][-1]
        assert last.qubits[0] == qubit and len(last.qubits) == 2


def test_parameter_counts():
    def count(*arguments, **options):
        return len(cirq.parameter_names(qcnn(*arguments, **options).circuit))

    assert count(9, n_targets=2) == 15 * (8 + 4 + 2 + 1) + 3 * (4 + 2 + 1)
    assert count(9, n_targets=2, shared=True) == 15 * (2 + 2 + 2 + 1) + 3 * 3
    assert count(8, periodic=True, convolution="ry_cz") == 2 * (8 + 4 + 1) + 3 * 7
    sizes = {name: count(2, convolution=name) - 3 for name in CONVOLUTIONS}
    assert sizes == {
        "su4": 15,
        "tfq_tutorial": 15,
        "so4": 6,
        "ry_cz": 2,
        "ry_zz": 3,
        "rxz_cz": 4,
        "sqrt_iswap": 6,
    }
    assert count(4, convolution=lambda a, b, symbols: cirq.XX(a, b) ** next(symbols)) == 4 + 9


@pytest.mark.parametrize(("name", "dimension"), [("su4", 15), ("so4", 6)])
def test_general_gates_span_their_group(name, dimension):
    circuit = qcnn(2, n_targets=2, attention=0, convolution=name).circuit
    names = sorted(cirq.parameter_names(circuit))

    def unitary(values):
        return cirq.unitary(cirq.resolve_parameters(circuit, dict(zip(names, values))))

    point = np.random.default_rng(0).random(dimension)
    tangents = [
        unitary(point).conj().T @ (unitary(point + 1e-7 * e) - unitary(point)) / 1e-7
        for e in np.eye(dimension)
    ]
    traceless = [(tangent - np.trace(tangent) * np.eye(4) / 4).ravel() for tangent in tangents]
    assert np.linalg.matrix_rank(traceless, tol=1e-4) == dimension


def test_attention_qubits_by_name():
    qubits = cirq.LineQubit.range(5)
    assert qcnn(qubits, attention=[qubits[3], qubits[1]]).attention_qubits == (qubits[3], qubits[1])
    with pytest.raises(ValueError, match="that pooling drops"):
        qcnn(qubits, attention=qubits[:1])


@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("n_qubits", [1, 2, 5])
def test_state_preparation_is_exact(n_qubits, real):
    for state in (*random_states(n_qubits, 2, real=real), np.eye(2**n_qubits)[-1]):
        prepared = prepare_state(-3 * state).final_state_vector(dtype=np.complex128)
        assert abs(np.vdot(prepared, state)) == pytest.approx(1, abs=1e-12)


def test_nine_real_qubits_take_510_cnots():
    circuit = prepare_state(random_states(9, 1, real=True)[0])
    assert sum(len(operation.qubits) == 2 for operation in circuit.all_operations()) == 510


def test_projectors_are_big_endian_in_the_order_listed():
    a, b = cirq.LineQubit.range(2)
    np.testing.assert_allclose(
        [p.matrix([b, a]).diagonal() for p in projectors([b], [a])], np.eye(4)
    )


def test_the_exact_qcnn_corrects_any_one_x_error():
    circuit, readout = exact_qcnn(15, units=1)
    qubits = sorted(circuit.all_qubits())
    cluster = cirq.Circuit(cirq.H.on_each(qubits), map(cirq.CZ, qubits, qubits[1:]))
    errors = [cirq.I(qubits[0]), *cirq.X.on_each(qubits), cirq.Z(qubits[7])]
    states = np.array([(cluster + error).final_state_vector() for error in errors])
    table = qc.ChannelPQC(circuit, [], readout)(states).numpy()[:, 0]
    parity = table @ [1, -1, -1, 1, -1, 1, 1, -1]
    np.testing.assert_allclose(parity, [1] * 16 + [-1], atol=1e-5)


def test_the_exact_qcnn_needs_whole_blocks():
    with pytest.raises(ValueError, match="multiple of 9"):
        exact_qcnn(30, units=2)
