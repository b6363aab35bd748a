"""`predict`: from a saved model and a file of inputs to a table."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from tfq_qcnn import datasets, hardware
from tfq_qcnn.datasets import Examples
from tfq_qcnn.datasets.labels import most_probable, read_labels
from tfq_qcnn.io import PathLike
from tfq_qcnn.io.tables import read_sheet
from tfq_qcnn.models import Classifier, load_model, rebuild
from tfq_qcnn.physics import Family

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
    shots: int | None = None,
    processor: str | None = None,
    layers: int = 2,
) -> pd.DataFrame:
    """A row for each input of one file: the predicted class, and every class's probability.

    Args:
        model: A `.keras` file.
        states: A NumPy file of state vectors, in the `qubit_order` `"cirq"` or `"qiskit"`.
        qubit_order: That of the states, or of the bits of the counts.
        couplings: A CSV file with a column for each coupling of the model's Hamiltonian.
        table: A CSV file with the columns that the model was trained on.
        counts: A file of measured counts, for `hardware.read_counts`.
        shots: Measures this many times, in place of the model's own setting.
        processor: A virtual processor to run on, after a shallow state preparation.
        layers: The depth of that preparation.
    """
    if sum(path is not None for path in (states, couplings, table, counts)) != 1:
        raise ValueError("Expected exactly one of states, couplings, table and counts.")
    classifier = load_classifier(model)
    if counts is not None:
        if shots is not None or processor is not None:
            raise ValueError(
                "Expected neither shots nor a processor with counts, which are already measured."
            )
        names, measured = hardware.read_counts(counts, classifier, qubit_order=qubit_order)
        result = prediction_table(
            hardware.predict_from_counts(classifier, measured), classifier.classes
        )
        result.insert(0, "input", names)
        return result
    if processor is not None and shots is None:
        raise ValueError("Expected a number of shots with a processor.")
    device = (
        None if processor is None else hardware.Processor(processor, seed=classifier.quantum.seed)
    )

    examples = _examples(classifier, states, qubit_order, couplings, table)
    inputs = examples.states
    if device is not None:
        if classifier.kind == "features":
            inputs = classifier.layers[1](inputs).numpy()
        inputs, fidelities = hardware.shallow_circuits(
            inputs, classifier.quantum.qubits, layers=layers
        )
        logger.warning(
            f"Preparation fidelity: {fidelities.mean():.3f}, at worst {fidelities.min():.3f}."
        )
        logger.warning(
            f"On {processor}: {device.compile(inputs[0] + classifier.quantum.measured_circuit())}."
        )
        measured = hardware.measure(classifier, inputs, device, shots=shots or 0)
        probabilities = hardware.predict_from_counts(classifier, measured)
    else:
        runner = classifier if shots is None else rebuild(classifier, shots=shots)
        probabilities = runner.predict(inputs, verbose=0)
    return prediction_table(probabilities, classifier.classes, examples)


def _examples(
    model: Classifier,
    states: PathLike | None,
    qubit_order: str | None,
    couplings: PathLike | None,
    table: PathLike | None,
) -> Examples:
    if (model.kind == "features") != (table is not None):
        wanted = "a table" if model.kind == "features" else "states or couplings"
        raise ValueError(f"Expected {wanted} for this model, which takes {model.kind}.")
    if table is not None:
        rows = read_sheet(table)
        return Examples(
            rows.numbers(model.source.get("columns") or list(rows.cells)), kind="features"
        )
    if states is not None:
        if qubit_order is None:
            raise ValueError(
                "Expected the states' qubit order, 'cirq' or 'qiskit', which the file cannot tell."
            )
        return Examples(datasets.read_states(states, qubit_order=qubit_order).states)
    stored = model.source.get("family")
    if couplings is None or stored is None or None in stored["terms"].values():
        raise ValueError("Expected states, since this model was not saved with its Hamiltonian.")
    family = Family.restored(stored)
    points = read_sheet(couplings).numbers(family.parameters)
    solver = {
        "method": "dmrg" if model.kind == "mps" else "exact",
        **model.source.get("solver", {}),
    }
    return datasets.sweep(family, len(model.quantum.qubits), points, **solver)


def prediction_table(
    probabilities: np.ndarray, classes: Sequence[str], examples: Examples | None = None
) -> pd.DataFrame:
    """Any couplings and known labels, then the predicted class and each class's probability."""
    columns: dict[str, np.ndarray] = {}
    if examples is not None and examples.family is not None:
        columns |= dict(zip(examples.family.parameters, examples.couplings.T))
    if examples is not None and examples.labels is not None:
        columns["label"] = read_labels(examples.labels, len(examples)).names
    columns["prediction"] = most_probable(probabilities, classes).names
    return pd.DataFrame(
        columns | {f"p({name})": column for name, column in zip(classes, probabilities.T)}
    )
