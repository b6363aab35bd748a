"""`train`: from a problem file to a model, its scores and its figures."""

import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from tfq_qcnn import phases, plots
from tfq_qcnn.datasets import Dataset
from tfq_qcnn.io import PathLike, check_absent
from tfq_qcnn.io.folders import Folder
from tfq_qcnn.io.tables import write_sheet
from tfq_qcnn.models import qcnn_classifier
from tfq_qcnn.studies.fitting import Fitted, train_and_score
from tfq_qcnn.studies.predicting import prediction_table
from tfq_qcnn.studies.problem import Problem, read_toml
from tfq_qcnn.studies.report import save_figure

OUTPUTS = (
    *("model.keras", "metrics.json", "history.csv", "predictions.csv", "boundaries.csv"),
    *("circuit.png", "learning_curve.png", "phase_diagram.png", "channels.png"),
)


def train(problem: PathLike, out: PathLike, *, overwrite: bool = False) -> dict[str, Any]:
    """Trains the classifier of a problem file, and writes it and its results to the folder `out`.

    Returns:
        What `metrics.json` holds.
    """
    settings, home = Problem.checked(read_toml(problem), problem), Path(problem).parent
    if settings.hamiltonian:
        # A fault in [model] should not wait for the ground states.
        kind = "mps" if settings.hamiltonian.method == "dmrg" else "vectors"
        qcnn_classifier(settings.hamiltonian.n_qubits, inputs=kind, **dict(settings.model))
    with Folder(out, "train") as folder:
        names = [*OUTPUTS, *["data.npz"] * bool(settings.hamiltonian)]
        check_absent([folder.path / name for name in names], overwrite)
        loaded = settings.load(home, checkpoints=folder.work)
        with tqdm(total=settings.training.epochs, unit="epoch", leave=False) as bar:
            (fitted,) = train_and_score(settings, loaded, [settings.model.seed], bar.update)
        metrics = {
            "classes": list(fitted.model.classes),
            "epochs": len(fitted.history["loss"]),
            **fitted.scores,
        }
        with folder.replacing(OUTPUTS, spare=settings.files(home)) as new:
            fitted.model.save(new / "model.keras")
            if settings.hamiltonian:
                loaded.data.save(new / "data.npz")
            _report(fitted, loaded.data, new)
            (new / "metrics.json").write_text(json.dumps(metrics, indent=2) + "\n")
    return metrics


def _report(fitted: Fitted, data: Dataset, out: Path) -> None:
    model, history = fitted.model, fitted.history
    part = "test" if len(data.test) else "train"
    shown, probabilities = getattr(data, part), fitted.predictions[part]
    tables = {
        "history": pd.DataFrame({"epoch": np.arange(len(history["loss"])) + 1, **history}),
        "predictions": prediction_table(probabilities, model.classes, shown),
    }
    names = {"loss": "training", "val_loss": "validation"}
    figures: dict[str, Any] = {
        "circuit": plots.circuit(model).figure,
        "learning_curve": plots.learning_curves({names[k]: v for k, v in history.items()}).figure,
    }
    if phases.Chart.fits(shown):
        tables["boundaries"] = phases.boundaries(probabilities, shown)
        figures["phase_diagram"] = plots.phase_diagram(
            probabilities, shown, trained_on=data.train
        ).figure
        figures["channels"] = plots.channels(model, shown)
    for name, table in tables.items():
        write_sheet(table, out / f"{name}.csv")
    for name, figure in figures.items():
        save_figure(figure, out / f"{name}.png")
        plt.close(figure)
