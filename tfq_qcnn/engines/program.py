"""What a quantum layer runs: a circuit, the qubits that are read, and the run options."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

import cirq
import numpy as np
import sympy
from pydantic import BeforeValidator, Field, model_validator

from tfq_qcnn.circuits import storage
from tfq_qcnn.circuits.elementary import Rotation, Step, light_cone, lower, symbols_of
from tfq_qcnn.circuits.layout import chain
from tfq_qcnn.circuits.noise import StoredNoise, noise_model, noisy_circuit
from tfq_qcnn.circuits.readout import check_readout
from tfq_qcnn.engines.angles import Angles
from tfq_qcnn.options import Count, Options, Whole, one_of


def _error_rates(given: Any) -> tuple[float, float]:
    rates = np.ravel(given).astype(float).tolist()
    if len(rates) not in (1, 2) or not all(0 <= rate <= 1 for rate in rates):
        raise ValueError("Expected one or two probabilities")
    return rates[0], rates[-1]


def _by_name(backend: Any) -> Any:
    return getattr(backend, "backend", backend) if isinstance(backend, type) else backend


class Run(Options):
    """How a circuit is run. A field here is an option of the layer, of the classifier, of
    `rebuild` and of problem files, is saved with the model, and reaches every engine."""

    backend: Annotated[str | cirq.Sampler, BeforeValidator(_by_name)] = "auto"
    """`"tensorflow"`, `"tfq"`, a `cirq.Sampler`, an `Engine` class of your own, or `"auto"` to
    choose by the input."""
    shots: Count | None = None
    """Gives the frequencies of this many joint measurements in place of probabilities."""
    noise: Any | None = None
    """A `cirq.NoiseModel`, or a Cirq channel to follow every moment on every qubit, or the
    probability of a depolarising one."""
    readout_error: Annotated[tuple[float, float], BeforeValidator(_error_rates)] = (0.0, 0.0)
    """The chance that a bit is misread, or those of misreading a 0 and a 1."""
    gradient: Annotated[str, one_of("gradient", ["shift", "noiseless"])] = "shift"
    """On a sampler or under noise, `"shift"` for the true gradient, or `"noiseless"` for that of
    the ideal circuit, which costs no further circuits."""
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.01
    """The error in a probability that truncating a matrix product state may cause."""
    seed: Whole | None = None
    """Fixes the initial weights and the shots."""

    @model_validator(mode="after")
    def _can_be_honoured(self) -> "Run":
        noise_model(self.noise)
        if self.sampler and self.shots is None:
            raise ValueError("Expected shots= with a sampler as the backend, but got none.")
        return self

    @property
    def sampler(self) -> cirq.Sampler | None:
        return None if isinstance(self.backend, str) else self.backend


@dataclass(frozen=True, eq=False)
class Program:
    """All that an engine is given."""

    circuit: cirq.FrozenCircuit
    attention_qubits: tuple[cirq.Qid, ...]
    target_qubits: tuple[cirq.Qid, ...]
    qubits: tuple[cirq.Qid, ...]
    options: Run

    @classmethod
    def checked(
        cls,
        circuit: cirq.AbstractCircuit,
        attention_qubits: Sequence[cirq.Qid],
        target_qubits: Sequence[cirq.Qid],
        qubits: Sequence[cirq.Qid] | None,
        options: Run,
    ) -> "Program":
        if not isinstance(circuit, cirq.AbstractCircuit):
            raise TypeError(f"Expected a cirq.Circuit, but got {type(circuit).__name__}.")
        order = chain(sorted(circuit.all_qubits()) if qubits is None else list(qubits))
        missing = sorted(circuit.all_qubits() - set(order))
        if missing:
            raise ValueError(
                f"Expected qubits= to list every qubit of the circuit, but {missing[0]!r} is "
                "missing."
            )
        attention, targets = tuple(attention_qubits), tuple(target_qubits)
        check_readout(attention, targets, order)
        program = cls(circuit.freeze(), attention, targets, tuple(order), options)
        # What cannot be run is refused now, and not after the data have been made.
        _ = program.steps, program.noisy_steps
        return program

    @property
    def measured(self) -> tuple[cirq.Qid, ...]:
        """The qubits whose bits number the table's entries, from the most significant on."""
        return self.attention_qubits + self.target_qubits

    @functools.cached_property
    def symbols(self) -> tuple[sympy.Symbol, ...]:
        """The order of the parameters."""
        return symbols_of(self.circuit)

    @functools.cached_property
    def steps(self) -> list[Step]:
        """Those of the ideal circuit that the measured qubits depend on."""
        return light_cone(lower(self.circuit.all_operations()), self.measured)

    @functools.cached_property
    def noisy_steps(self) -> list[Step]:
        """The same, with any noise channels among them."""
        if self._noisy is None:
            return self.steps
        return light_cone(lower(self._noisy.all_operations(), channels=True), self.measured)

    @functools.cached_property
    def _noisy(self) -> cirq.Circuit | None:
        return noisy_circuit(self.circuit, self.options.noise, self.qubits, self.measured)

    def separated(self) -> tuple[list[Step], list[sympy.Symbol], Angles]:
        """The noisy steps with a fresh symbol for each rotation, the symbols, and their values."""
        exponents = [step.exponent for step in self.noisy_steps if isinstance(step, Rotation)]
        symbols = [sympy.Symbol(f"gate{index}") for index in range(len(exponents))]
        fresh = iter(symbols)
        steps = [
            replace(step, exponent=next(fresh)) if isinstance(step, Rotation) else step
            for step in self.noisy_steps
        ]
        return steps, symbols, Angles(exponents, self.symbols)

    @property
    def parts(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)[:-1]}

    def stored(self) -> dict[str, Any]:
        """Plain data. A sampler is left out, since it may hold an account's credentials."""
        text = storage.to_text(self.parts | {"noise": self._noisy})
        left_out = {"noise", "backend"} if self.options.sampler else {"noise"}
        return {"circuit": text, **self.options.model_dump(mode="json", exclude=left_out)}

    @staticmethod
    def arguments(stored: dict[str, Any]) -> dict[str, Any]:
        """Those of the layer, from a config that holds what `stored` returned."""
        parts = storage.from_text(stored["circuit"])
        noise = None if parts["noise"] is None else StoredNoise(parts["circuit"], parts["noise"])
        return {**stored, **parts, "noise": noise}
