"""Puts a noise model's channels into a circuit."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import cirq


@dataclass(frozen=True, eq=False)
class StoredNoise:
    """What a noise model made of one circuit. The model itself is code, which is never stored."""

    ideal: cirq.Circuit
    noisy: cirq.Circuit


def noise_model(noise: Any) -> cirq.NoiseModel | StoredNoise | None:
    """The model that `noise=` stands for."""
    if noise is None or isinstance(noise, StoredNoise):
        return noise
    if isinstance(noise, Real):
        noise = cirq.depolarize(float(noise))
    if not isinstance(noise, (cirq.NoiseModel, cirq.Gate)):
        raise ValueError(
            "Expected noise= to be a Cirq channel, a cirq.NoiseModel or a probability, but got "
            f"{type(noise).__name__}."
        )
    return cirq.NoiseModel.from_noise_model_like(noise)


def noisy_circuit(
    circuit: cirq.AbstractCircuit,
    noise: Any,
    qubits: Sequence[cirq.Qid],
    measured: Sequence[cirq.Qid],
) -> cirq.Circuit | None:
    """All that happens before the qubits are measured, or `None` without noise."""
    model = noise_model(noise)
    if model is None:
        return None
    if isinstance(model, StoredNoise):
        if model.ideal.all_qubits() != circuit.all_qubits():
            raise ValueError("Expected noise= again, or noise=None, for another circuit.")
        return model.noisy
    # A device's model attaches its readout error to the measurement, so it has to see one.
    whole = cirq.Circuit(circuit.moments, cirq.Moment(cirq.measure(*measured)))
    noisy = cirq.Circuit(map(cirq.Circuit, model.noisy_moments(whole, qubits)))
    return noisy[: min(moment for moment, _ in noisy.findall_operations(cirq.is_measurement))]
