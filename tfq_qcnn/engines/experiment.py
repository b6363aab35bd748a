"""A checked description of what a quantum layer runs, and how it is measured."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cirq
import numpy as np
import sympy

from tfq_qcnn.checks import check_choice, check_count
from tfq_qcnn.circuits import storage
from tfq_qcnn.circuits.elementary import light_cone, lower, symbols_of
from tfq_qcnn.circuits.layout import chain
from tfq_qcnn.circuits.readout import check_readout
from tfq_qcnn.engines.base import Program

Backend = str | cirq.Sampler


@dataclass(frozen=True)
class Experiment:
    """The arguments of `ChannelPQC`. `noise` is the circuit with its noise channels put in."""

    circuit: cirq.FrozenCircuit
    attention_qubits: tuple[cirq.Qid, ...]
    target_qubits: tuple[cirq.Qid, ...]
    qubits: tuple[cirq.Qid, ...]
    backend: Backend
    shots: int | None
    noise: cirq.Circuit | None
    readout_error: tuple[float, float]
    gradient: str
    tolerance: float

    @classmethod
    def checked(
        cls,
        circuit: cirq.AbstractCircuit,
        attention_qubits: Sequence[cirq.Qid],
        target_qubits: Sequence[cirq.Qid],
        qubits: Sequence[cirq.Qid] | None,
        backend: Backend,
        shots: int | None,
        noise: Any,
        readout_error: Any,
        gradient: str,
        tolerance: float,
    ) -> "Experiment":
        if not isinstance(circuit, cirq.AbstractCircuit):
            raise TypeError(f"Expected a cirq.Circuit, but got {type(circuit).__name__}.")
        order = chain(sorted(circuit.all_qubits()) if qubits is None else list(qubits))
        for qubit in circuit.all_qubits() - set(order):
            raise ValueError(
                f"Expected qubits= to list every qubit of the circuit, but {qubit!r} is missing."
            )
        attention, targets = tuple(attention_qubits), tuple(target_qubits)
        check_readout(attention, targets, order)
        check_choice("gradient", gradient, ["shift", "noiseless"])
        if not 0 < tolerance < 1:
            raise ValueError(f"Expected a tolerance between 0 and 1, but got {tolerance}.")
        if shots is not None:
            check_count("shots", shots)
        if not isinstance(backend, cirq.Sampler):
            check_choice("backend", backend, ["auto", "tensorflow", "tfq"])
        elif shots is None:
            raise ValueError("Expected shots= with a sampler as the backend, but got none.")
        if noise is not None and backend == "tensorflow":
            raise ValueError("The TensorFlow engine cannot run noise channels. Use backend='auto'.")
        if noise is not None and not isinstance(noise, cirq.Circuit):
            model = cirq.NoiseModel.from_noise_model_like(noise)
            noise = cirq.Circuit(map(cirq.Circuit, model.noisy_moments(circuit, order)))
        errors = np.ravel(readout_error).astype(float)
        if len(errors) not in (1, 2) or not ((errors >= 0) & (errors <= 1)).all():
            raise ValueError(
                f"Expected readout_error to be one or two probabilities, but got {readout_error!r}."
            )
        return cls(
            circuit.freeze(),
            attention,
            targets,
            tuple(order),
            backend,
            shots and int(shots),
            noise,
            (float(errors[0]), float(errors[-1])),
            gradient,
            float(tolerance),
        )

    @functools.cached_property
    def symbols(self) -> tuple[sympy.Symbol, ...]:
        return symbols_of(self.circuit)

    def program(self, *, noisy: bool) -> Program:
        """The steps that the measured qubits depend on."""
        circuit = self.noise if noisy and self.noise is not None else self.circuit
        steps = lower(circuit.all_operations(), channels=circuit is self.noise)
        measured = self.attention_qubits + self.target_qubits
        return Program(
            light_cone(steps, measured), self.qubits, self.symbols, measured, self.tolerance
        )

    def stored(self) -> dict[str, Any]:
        """Plain data. A sampler is left out, since it may hold an account's credentials."""
        in_cirq = ("circuit", "attention_qubits", "target_qubits", "qubits", "noise")
        return {
            "circuit": storage.to_text({name: getattr(self, name) for name in in_cirq}),
            "backend": self.backend if isinstance(self.backend, str) else "auto",
            "shots": self.shots,
            "readout_error": list(self.readout_error),
            "gradient": self.gradient,
            "tolerance": self.tolerance,
        }
