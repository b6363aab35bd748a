"""`predict`: from a saved model and a file of inputs to a table."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfq_qcnn import datasets, hardware
from tfq_qcnn.checks import Array
from tfq_qcnn.datasets import Examples
from tfq_qcnn.datasets.labels import most_probable, read_labels
from tfq_qcnn.io import PathLike
from tfq_qcnn.io.tables import read_sheet
from tfq_qcnn.models import Classifier, load_model, rebuild
from tfq_qcnn.physics import Family
from tfq_qcnn.states.windows import as_measured

logger = logging.getLogger("tfq_qcnn")


def load_classifier(path: PathLike) -> Classifier:
    """The saved model, which must come from `qcnn_classifier` or `train`."""
    model = load_model(path)
    if not isinstance(model, Classifier):
        raise ValueError(
            f"Expected a model from qcnn_classifier or train, but {path} holds another."
        )
    return model


def predict(
    model: PathLike,
    *,
    states: PathLike | None = None,
    qubit_order: str | None = None,
    couplings: PathLike | None = None,
    table: PathLike | None = None,
    counts: PathLike | None = None,
    shadows: PathLike | Sequence[PathLike] | None = None,
    basis: str | None = None,
    shots: int | None = None,
    confidence: float | None = None,
    processor: str | None = None,
    layers: int | None = None,
) -> pd.DataFrame:
    """A row for each input: its class, every class's probability, and whether it is `familiar`.

    Args:
        model: A `.keras` file.
        states: A NumPy file of states. A model of windows takes those of longer chains too.
        qubit_order: `"cirq"` or `"qiskit"`: that of the states, or of the bits of the counts.
        couplings: A CSV file with a column for each parameter of the model's Hamiltonian.
        table: A CSV file with the columns that the model was trained on.
        counts: A file of measured counts, for `hardware.read_counts`.
        shadows: Files of measurements, for `datasets.read_shadows`.
        basis: That of those files which name none, by default `"Z"`.
        shots: Measures this many times, in place of the model's own setting.
        confidence: Stops earlier, once a class is this probable.
        processor: A virtual processor to run on, after a shallow state preparation.
        layers: The depth of that preparation, by default 2.
    """
    if sum(path is not None for path in (states, couplings, table, counts, shadows)) != 1:
        raise ValueError("Expected exactly one of states, couplings, table, counts and shadows.")
    for is_idle, message in (
        (qubit_order and not (states or counts), "a qubit order only with states or counts"),
        (basis and not shadows, "a basis only with shadows"),
        (layers is not None and not processor, "layers only with a processor"),
        ((processor or confidence) and shots is None, "shots with a processor or a confidence"),
        (shots is not None and (counts or shadows), "no shots with data that are already measured"),
    ):
        if is_idle:
            raise ValueError(f"Expected {message}.")
    classifier, measured = load_classifier(model), None
    if counts is not None:
        names, measured = hardware.read_counts(counts, classifier, qubit_order=qubit_order)
        examples = Examples(measured, kind="features", names=names)
    else:
        device = processor and hardware.Processor(processor, seed=classifier.quantum.seed)
        if (classifier.kind == "features") != (table is not None):
            wanted = "a table" if classifier.kind == "features" else "states or couplings"
            raise ValueError(f"Expected {wanted} for this model, which takes {classifier.kind}.")
        examples = (
            _rows(classifier, table)
            if table is not None
            else _shadows(classifier, shadows, basis or "Z")
            if shadows is not None
            else _states(classifier, states, qubit_order)
            if states is not None
            else _ground_states(classifier, couplings)
        )
        if device:
            inputs = _circuits(classifier, examples.states, device, layers)
        if shots and (device or confidence is not None):
            given = inputs if device else examples.states
            measured = hardware.measure(
                classifier, given, device or None, shots=shots, confidence=confidence
            )

    is_known = classifier.memory.held is not None
    if measured is None:
        runner = classifier if shots is None else rebuild(classifier, shots=shots)
        outputs = runner.predict(examples.states, verbose=0)
        familiar = is_known and classifier.is_familiar(examples.states, shots=examples.shots)
    else:
        outputs = hardware.predict_from_counts(classifier, measured)
        familiar = is_known and hardware.is_familiar(classifier, measured)
    if is_known and not np.all(familiar):
        logger.warning(
            f"{np.sum(~familiar)} of {len(outputs)} inputs are unlike anything that this model was "
            "trained on. Distrust the rows whose column 'familiar' is False."
        )
    result = prediction_table(outputs, classifier, examples, familiar if is_known else None)
    return (
        result.assign(shots=measured.sum(axis=(1, 2)))
        if confidence and measured is not None
        else result
    )


def _rows(model: Classifier, path: PathLike) -> Examples:
    rows = read_sheet(path)
    return Examples(rows.numbers(model.source.get("columns") or list(rows.cells)), kind="features")


def _shadows(model: Classifier, paths: Any, basis: str) -> Examples:
    if model.kind != "densities":
        raise ValueError(f"Expected a model of windows for shadows, but this takes {model.kind}.")
    size, needed = len(model.quantum.qubits), model.source.get("basis")
    stride = model.source.get("stride", 1)
    found = datasets.read_shadows(paths, None, size, basis=basis, stride=stride)
    for letter in needed or "XYZ":
        if letter + "I" * (size - 1) in found.unmeasured:
            raise ValueError(
                f"Expected measurements in the basis {letter}, which this model reads, but a "
                "record "
                "has none. For bit strings, train with the `basis` that they were measured in."
            )
    return replace(found, states=as_measured(found.states, needed))


def _states(model: Classifier, path: PathLike, qubit_order: str | None) -> Examples:
    if qubit_order is None:
        raise ValueError(
            "Expected the states' qubit order, 'cirq' or 'qiskit', which the file cannot tell."
        )
    found = Examples(
        datasets.read_states(path, qubit_order=qubit_order, numbers=not model.classifies).states
    )
    if model.kind != "densities":
        return found
    known = {key: model.source[key] for key in ("stride", "basis") if key in model.source}
    return found.windows(len(model.quantum.qubits), **known)


def _ground_states(model: Classifier, path: Any) -> Examples:
    family = Family.restored(model.source["family"]) if "family" in model.source else None
    if family is None or not family.is_complete:
        raise ValueError("Expected states, since this model was not saved with its Hamiltonian.")
    solver = {
        "method": "dmrg" if model.kind == "mps" else "exact",
        **model.source.get("solver", {}),
    }
    # A model of whole chains may have been rebuilt for another length.
    if model.kind != "densities":
        solver["n_qubits"] = len(model.quantum.qubits)
    return datasets.sweep(family, couplings=read_sheet(path).numbers(family.parameters), **solver)


def _circuits(model: Classifier, inputs: Any, device: Any, layers: int | None) -> Any:
    if model.state_kind == "densities":
        raise ValueError("Expected state vectors on a processor. Run windows with hardware.Chain.")
    inputs = model.layers[1](inputs).numpy() if model.kind == "features" else inputs
    circuits, fidelities = hardware.shallow_circuits(
        inputs, model.quantum.qubits, layers=2 if layers is None else layers
    )
    whole = device.compile(circuits[0] + model.quantum.measured_circuit())
    logger.warning(
        f"Preparation fidelity: {fidelities.mean():.3f}, at worst {fidelities.min():.3f}. "
        f"On the processor: {whole}."
    )
    return circuits


def prediction_table(
    outputs: Array, model: Classifier, examples: Examples, familiar: Any = None
) -> pd.DataFrame:
    """What is known about each input, and then what the model says."""
    columns: dict[str, Any] = {} if examples.names is None else {"input": examples.names}
    if examples.family is not None:
        columns |= dict(zip(examples.family.parameters, examples.couplings.T))
    if not model.classifies:
        known = examples.labels.T if np.ndim(examples.labels) == 2 else ()
        columns |= dict(zip(model.classes, known))
    else:
        if examples.labels is not None:
            columns["label"] = read_labels(examples.labels, len(examples)).names
        columns["prediction"] = most_probable(outputs, model.classes).names
    heading = "p({})" if model.classifies else "predicted {}"
    columns |= dict(zip(map(heading.format, model.classes), outputs.T))
    return pd.DataFrame(columns | ({} if familiar is None else {"familiar": familiar}))
