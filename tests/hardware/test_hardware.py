import json

import cirq
import cirq_google
import numpy as np
import pytest
from qiskit import qasm2
from qiskit.primitives import StatevectorSampler
from reference import random_layer, random_states

import tfq_qcnn as qc
from tfq_qcnn import hardware
from tfq_qcnn.hardware.virtual import NoisyDevice

PROCESSORS = hardware.virtual_processors()


def exact_table(circuit):
    """The probabilities of a compiled circuit's one measurement."""
    qubits, (measurement,) = sorted(circuit.all_qubits()), circuit[-1].operations
    state = circuit[:-1].final_state_vector(qubit_order=qubits, dtype=np.complex128)
    kept = [qubits.index(qubit) for qubit in measurement.qubits]
    return np.einsum(abs(state.reshape([2] * len(qubits))) ** 2, range(len(qubits)), kept).ravel()


@pytest.mark.parametrize("name", PROCESSORS)
@pytest.mark.parametrize("kind", ["qcnn", "random"])
def test_compiled_circuits_are_valid_and_give_the_layers_table(name, kind):
    layer = (
        qc.qcnn_classifier(9, 3, n_attention=3, seed=0).quantum
        if kind == "qcnn"
        else random_layer(5, 25, 1)
    )
    (preparation,), _ = hardware.shallow_circuits(random_states(len(layer.qubits), 1), layer.qubits)
    processor = hardware.Processor(name)
    compiled = processor.compile(preparation + layer.measured_circuit())
    processor.device.validate_circuit(compiled.circuit)
    expected = layer(preparation.final_state_vector(qubit_order=layer.qubits)[None])
    np.testing.assert_allclose(exact_table(compiled.circuit), np.ravel(expected), atol=1e-5)
    # These are the only gates to which the noise models give an error.
    entangler = cirq.CZ if name.startswith("willow") else cirq.SQRT_ISWAP
    gates = [operation.gate for operation in compiled.circuit[:-1].all_operations()]
    assert all(gate == entangler or isinstance(gate, cirq.PhasedXZGate) for gate in gates)
    assert compiled.two_qubit_gates == gates.count(entangler) > 0


@pytest.mark.parametrize("name", PROCESSORS)
def test_virtual_processors_are_noisy_as_cirq_says(name):
    model = qc.qcnn_classifier(3, convolution="sqrt_iswap", initializer="zeros")
    processor, start = (
        hardware.Processor(name, seed=0),
        cirq.Circuit(cirq.X.on_each(model.quantum.qubits)),
    )
    table = hardware.measure(model, [start], processor, shots=20_000).ravel() / 20_000
    native = processor.compile(start + model.quantum.measured_circuit()).circuit
    noisy = cirq.DensityMatrixSimulator(seed=0).run(
        native.with_noise(processor.noise), repetitions=20_000
    )
    expected = np.bincount(noisy.data["table"], minlength=4) / 20_000
    np.testing.assert_allclose(table, expected, atol=0.01)
    assert abs(table - exact_table(native)).max() > 0.015


def test_placement_avoids_a_qubit_that_the_calibration_marks_as_bad():
    calibration = cirq_google.engine.load_median_device_calibration("rainbow")
    circuit = qc.qcnn_classifier(4, seed=0).quantum.measured_circuit()
    best = next(
        iter(
            hardware.Processor("rainbow", calibration=calibration)
            .compile(circuit)
            .placement.values()
        )
    )
    metrics = {name: dict(values) for name, values in calibration.items()}
    metrics["single_qubit_p00_error"][best,] = [0.45]
    worse = hardware.Processor("rainbow", calibration=cirq_google.Calibration(metrics=metrics))
    assert best not in worse.compile(circuit).placement.values()


def test_a_device_and_sampler_of_ones_own():
    engine = cirq_google.engine.create_noiseless_virtual_engine_from_latest_templates()
    device = engine.get_processor("weber").get_device()
    processor = hardware.Processor(device, sampler=engine.get_sampler("weber"))
    model, states = qc.qcnn_classifier(3, head="plain", seed=0), random_states(3, 2)
    sampled = qc.rebuild(model, backend=processor, shots=20_000).predict(states, verbose=0)
    np.testing.assert_allclose(sampled, model(states), atol=0.025)


def test_what_a_device_cannot_do():
    with pytest.raises(ValueError, match="Did you mean 'weber'"):
        hardware.Processor("webber")
    with pytest.raises(ValueError, match="no line of 30"):
        hardware.Processor("rainbow").compile(
            cirq.Circuit(cirq.H.on_each(cirq.LineQubit.range(30)))
        )


@pytest.mark.parametrize("layers", [1, 2])
def test_shallow_circuits_reach_the_fidelity_that_they_report(layers):
    states = qc.datasets.sweep(
        "cluster_zz", 9, [[3, 0.5, 0.5], [0.5, 3, 0.5], [0.5, 0.5, 3]]
    ).states
    for batch in (states, random_states(4, 2)):
        circuits, fidelities = hardware.shallow_circuits(batch, layers=layers)
        made = np.array([circuit.final_state_vector() for circuit in circuits])
        np.testing.assert_allclose(abs(np.vecdot(made, batch)) ** 2, fidelities, atol=1e-9)
    assert hardware.shallow_circuits(states).fidelities.min() > 0.99


def test_counts_give_the_models_prediction_and_refit_its_head():
    states, labels = random_states(3, 6), np.arange(6) % 2
    model = qc.qcnn_classifier(3, head="dense", shots=64, seed=0)
    counts = np.rint(qc.rebuild(model).tables(states) * 64)
    before = hardware.predict_from_counts(model, counts)
    np.testing.assert_allclose(before, qc.rebuild(model)(states), atol=1e-6)
    refitted = hardware.refit_head(model, counts, labels)
    after = hardware.predict_from_counts(refitted, counts)
    assert np.log(after[range(6), labels]).mean() > np.log(before[range(6), labels]).mean() + 0.05
    np.testing.assert_array_equal(refitted.quantum.get_weights()[0], model.quantum.get_weights()[0])
    np.testing.assert_array_equal(hardware.predict_from_counts(model, counts), before)
    for bad in (counts / 64, 0 * counts, counts[:, 0]):
        with pytest.raises(ValueError, match="Expected"):
            hardware.predict_from_counts(model, bad)


def test_files_of_counts(tmp_path):
    model = qc.qcnn_classifier(3)
    (tmp_path / "c.csv").write_text("Input;bits;count\nb;1;5\nb;10;2\na;11;1\nb;01;1\n")
    (tmp_path / "c.json").write_text(json.dumps([{"01": 6, "10": 2}, {"11": 1}]))
    for name, inputs in (("c.csv", ["b", "a"]), ("c.json", ["0", "1"])):
        found, counts = hardware.read_counts(tmp_path / name, model, qubit_order="cirq")
        assert found == inputs and counts.tolist() == [[[0, 6], [2, 0]], [[0, 0], [0, 1]]]
    (tmp_path / "c.json").write_text('[{"011": 6}]')
    with pytest.raises(ValueError, match="Expected 2 bits"):
        hardware.read_counts(tmp_path / "c.json", model, qubit_order="cirq")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a;00;10\na;10;60", "Expected 3 bits"),
        ("a;000;1.000\na;001;24", "thousands"),
        ("a;000;1.5", "whole"),
    ],
)
def test_doubtful_counts_are_refused(rows, message, tmp_path):
    (tmp_path / "c.csv").write_text(f"input;bits;count\n{rows}\n")
    with pytest.raises(ValueError, match=message):
        hardware.read_counts(tmp_path / "c.csv", qc.qcnn_classifier(4, 3), qubit_order="cirq")


@pytest.mark.parametrize("processor", [None, "weber"])
def test_the_round_trip_through_qiskit(processor, tmp_path):
    model = qc.qcnn_classifier(4, 3, seed=1)
    model.save(tmp_path / "model.keras")
    qc.studies.export(
        tmp_path / "model.keras", tmp_path / "c.qasm", format="qasm", processor=processor
    )
    (result,) = (
        StatevectorSampler(seed=0).run([qasm2.load(tmp_path / "c.qasm")], shots=20_000).result()
    )
    (tmp_path / "c.json").write_text(json.dumps(result.data.m_table.get_counts()))
    _, counts = hardware.read_counts(tmp_path / "c.json", model, qubit_order="qiskit")
    np.testing.assert_allclose(counts / 20_000, model.tables(np.eye(16)[:1]), atol=0.015)


class Unreliable(cirq.Sampler):
    """Returns seven shots, whatever is asked for, and fails in the jobs that it is told to."""

    def __init__(self, *failing):
        self.failing, self.jobs = failing, 0

    def run_sweep(self, program, params, repetitions=1):
        self.jobs += 1
        if self.jobs in self.failing:
            raise RuntimeError("The job was lost.")
        return cirq.Simulator(seed=0).run_sweep(program, params, 7)


def test_counts_are_those_that_came_back_and_a_failed_job_costs_only_its_input():
    model, states, engine = qc.qcnn_classifier(2, depth=1, seed=0), np.eye(4)[:3], Unreliable(2)
    device = hardware.Processor("weber").device
    for sampler in (hardware.Processor(device, sampler=engine), Unreliable(2, 4)):
        with pytest.warns(RuntimeWarning, match="failed: The job was lost") as said:
            counts = hardware.measure(model, states, sampler, shots=1000)
        totals = counts.sum(axis=(1, 2))
        assert sorted(totals) == [0, 7, 7] and f"input {totals.argmin()}" in str(said[0].message)
    assert engine.jobs == 3
    assert np.isnan(hardware.predict_from_counts(model, counts)[:, 0]).tolist() == list(totals == 0)
    with pytest.raises(Exception, match="Expected 1000 shots from the sampler, but got 7"):
        qc.rebuild(model, backend=Unreliable(), shots=1000).tables(states)


def test_a_devices_noise_model_keeps_its_readout_error():
    processor = hardware.Processor("rainbow")
    qubit = min(processor.device.metadata.qubit_set)
    circuit = cirq.Circuit(cirq.X(qubit))
    whole = (circuit + cirq.measure(qubit, key="m")).with_noise(processor.noise)
    expected = cirq.DensityMatrixSimulator(seed=0).run(whole, repetitions=20_000).data["m"].mean()
    table = qc.ChannelPQC(circuit, [], [qubit], noise=processor.noise)(np.eye(2)[:1])
    assert expected < 0.98 and table.numpy()[0, 0, 1] == pytest.approx(expected, abs=0.008)


def test_a_virtual_processor_has_exactly_cirqs_noise():
    qubits = cirq.LineQubit.range(3)
    circuit = cirq.testing.random_circuit(qubits, 5, 0.9, random_state=1)
    processor = qc.hardware.Processor("weber")
    native = processor.compile(circuit + cirq.measure(qubits[2], qubits[0])).circuit
    noisy, order = native.with_noise(processor.noise), sorted(native.all_qubits())
    end, measurement = next(noisy.findall_operations(cirq.is_measurement))
    final = cirq.DensityMatrixSimulator().simulate(noisy[:end], qubit_order=order)
    chances = final.final_density_matrix.diagonal().real.reshape(2, 2, 2)
    expected = np.einsum(chances, range(3), [*map(order.index, measurement.qubits)]).ravel()
    found = NoisyDevice(processor.noise, 0).chances(native, list(measurement.qubits))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_grids_first_level_needs_no_swap():
    model = qc.qcnn_classifier(9, grid=[3, 3], max_gates=15, convolution="sqrt_iswap", seed=0)
    circuit = model.quantum.measured_circuit()
    pairs = [op.qubits for op in circuit.all_operations() if len(op.qubits) == 2][:15]
    compiled = qc.hardware.Processor("weber").compile(circuit)
    assert all(compiled.placement[a].is_adjacent(compiled.placement[b]) for a, b in pairs)
    assert compiled.two_qubit_gates <= 12 + 3 * 3
