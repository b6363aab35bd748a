"""`train`: from a problem file to a model, its scores and its figures."""

import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tqdm.keras import TqdmCallback

from tfq_qcnn import analysis, plots
from tfq_qcnn.circuits.preparation import is_circuit_list
from tfq_qcnn.datasets import Examples
from tfq_qcnn.io import PathLike, atomic, check_absent
from tfq_qcnn.io.tables import write_sheet
from tfq_qcnn.layers import AmplitudeEncoding, AngleEncoding
from tfq_qcnn.models import Classifier, qcnn_classifier
from tfq_qcnn.studies.fitting import classifier_for, fit, scores
from tfq_qcnn.studies.predicting import prediction_table
from tfq_qcnn.studies.problem import Problem
from tfq_qcnn.studies.report import save_figure

TABLES = ("history", "predictions", "boundaries")
FIGURES = ("circuit", "learning_curve", "phase_diagram", "channels")

_MOST_ANGLE_QUBITS = 8


def train(problem: PathLike, out: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
    """Trains the classifier of a problem file, and writes it and its results to the folder `out`.

    Returns:
        What `metrics.json` holds.
    """
    settings, out = Problem.read(problem), Path(out)
    reports = [out / f"{name}.csv" for name in TABLES] + [out / f"{name}.png" for name in FIGURES]
    outputs = [*reports, out / "model.keras", out / "metrics.json"]
    check_absent(outputs + [out / "data.npz"] * bool(settings.hamiltonian), overwrite)
    out.mkdir(parents=True, exist_ok=True)
    if settings.hamiltonian:
        # A fault in [model] should not wait for the diagonalisation.
        kind = "mps" if settings.hamiltonian.method == "dmrg" else "vectors"
        qcnn_classifier(settings.hamiltonian.n_qubits, inputs=kind, **settings.model.arguments())
    data, columns = settings.dataset(Path(problem).parent)
    if settings.hamiltonian:
        data.save(out / "data.npz", overwrite=True)
    if data.train.labels is None or len(np.unique(data.train.labels)) < 2:
        raise ValueError("Expected training examples with labels of two or more classes.")

    learning, validation = data.train.split(settings.training.validation, settings.model.seed)
    model = _classifier(settings, learning, columns)
    history = fit(model, learning, validation, settings.training, [TqdmCallback(verbose=0)])

    metrics: dict[str, Any] = {"classes": list(model.classes), "epochs": len(history["loss"])}
    for name, part in (("train", learning), ("validation", validation), ("test", data.test)):
        if len(part):
            metrics |= scores(model.predict(part.states, verbose=0), part, name)
    shown = data.test if len(data.test) else data.train
    probabilities = model.predict(shown.states, verbose=0)
    tables = {
        "history": pd.DataFrame({"epoch": np.arange(metrics["epochs"]) + 1, **history}),
        "predictions": prediction_table(probabilities, model.classes, shown),
    }
    names = {"loss": "training", "val_loss": "validation"}
    figures: dict[str, Any] = {
        "circuit": plots.circuit(model).figure,
        "learning_curve": plots.learning_curves({names[k]: v for k, v in history.items()}).figure,
    }
    if analysis.Chart.fits(shown):
        tables["boundaries"] = analysis.boundaries(probabilities, shown)
        figures["phase_diagram"] = plots.phase_diagram(
            probabilities, shown, trained_on=data.train
        ).figure
        figures["channels"] = plots.channels(model, shown)

    with atomic(out / "model.keras") as scratch:
        model.save(scratch)
    for path in reports:
        path.unlink(missing_ok=True)
    for name, table in tables.items():
        write_sheet(table, out / f"{name}.csv")
    for name, figure in figures.items():
        save_figure(figure, out / f"{name}.png")
        plt.close(figure)
    with atomic(out / "metrics.json") as scratch:
        scratch.write_text(json.dumps(metrics, indent=2) + "\n")
    return metrics


def _classifier(problem: Problem, examples: Examples, columns: list[str] | None) -> Classifier:
    options = {"n_classes": examples.classes, **problem.model.arguments()}
    if is_circuit_list(examples.states):
        qubits = sorted({qubit for circuit in examples.states for qubit in circuit.all_qubits()})
        kind = "circuits" if problem.model.backend == "tfq" else "vectors"
        return qcnn_classifier(len(qubits), qubits=qubits, inputs=kind, **options)
    if columns is None:
        source = {"family": examples.family.stored()} if examples.family else {}
        if problem.hamiltonian:
            source["solver"] = problem.hamiltonian.solver()
        return classifier_for(examples, source=source, **options)

    assert problem.data is not None
    mean, deviation = examples.states.mean(axis=0), examples.states.std(axis=0)
    deviation[np.ptp(examples.states, axis=0) == 0] = 1
    fewest = max(2, (len(examples.classes) - 1).bit_length() + problem.model.n_attention)
    common = {"name": "encoding", "dtype": problem.model.dtype}
    encoding: AmplitudeEncoding | AngleEncoding
    if problem.data.encoding == "amplitude":
        n_qubits = problem.data.n_qubits or max(fewest, len(columns).bit_length())
        # A constant as long as a typical row lets products with it, which are linear, count.
        constant = np.sqrt(len(columns))
        encoding = AmplitudeEncoding(
            n_qubits, center=mean, spread=deviation, constant=constant, **common
        )
    else:
        n_qubits = problem.data.n_qubits or max(fewest, min(len(columns), _MOST_ANGLE_QUBITS))
        # Three deviations to either side span the half turn from one pole to the other.
        spread = 6 * deviation / np.pi
        encoding = AngleEncoding(n_qubits, center=mean - 3 * deviation, spread=spread, **common)
    return qcnn_classifier(
        n_qubits, encoding=encoding, n_features=len(columns), source={"columns": columns}, **options
    )
