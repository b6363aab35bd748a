"""One run of a study: its settings, its work, and its stored form."""

import functools
import hashlib
import importlib.metadata
import json
import tempfile
import time
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from tfq_qcnn import datasets
from tfq_qcnn.io import atomic, check_format, read_arrays
from tfq_qcnn.mps import joined
from tfq_qcnn.studies.settings import Model, Share, Solver, Training

FORMAT = 1
DRAWS = 10
"""With shots, a score is the mean over this many independent samples."""

_LIBRARIES = ("tfq-qcnn", "tensorflow", "keras", "cirq-core", "openfermion", "numpy", "scipy")


class Run(Solver, Training, Model):
    """Everything that decides a result.

    Attributes:
        spare_outcomes: Whether outcomes that are no class stay in the softmax, as in the paper.
        resolution: The points along each side of the binary task's test grid.
    """

    task: Literal["binary", "ternary"] = "ternary"
    n_qubits: PositiveInt = 9
    resolution: PositiveInt = 64
    spare_outcomes: bool = False
    validation: Share = 0.0
    patience: PositiveInt | None = None

    @property
    def name(self) -> str:
        """A file name that any change of settings changes."""
        digest = _digest(self.model_dump())
        return f"{self.task}-{self.head}{self.n_attention}-seed{self.seed}-{digest}"

    @property
    def data_name(self) -> str:
        """The same for the settings that decide the ground states."""
        return f"{self.task}{self.n_qubits}-{_digest([self.resolution, self.solver()])}"


def _digest(settings: Any) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Result:
    """What a run found.

    Attributes:
        record: Its settings, scores, losses by epoch and library versions.
        predictions: Class probabilities for the task's `train`, `test` and `cut` examples.
    """

    record: dict[str, Any]
    predictions: dict[str, np.ndarray]

    def save(self, path: Path) -> None:
        with atomic(path) as scratch:
            np.savez_compressed(scratch, record=json.dumps(self.record), **self.predictions)

    @classmethod
    def load(cls, path: Path) -> "Result":
        arrays = read_arrays(path)
        record = json.loads(str(arrays.pop("record")))
        check_format("a study's result", record["format"], FORMAT)
        return cls(record, arrays)


def task_data(run: Run, executor: Executor | None) -> tuple[datasets.Dataset, datasets.Examples]:
    """The run's data set, and the examples along the paper's cut through its phase diagram."""
    solver, points = {**run.solver(), "executor": executor}, 2 * run.resolution
    if run.task == "binary":
        data = datasets.binary_phases(run.n_qubits, resolution=run.resolution, **solver)
        line = {"g_zxz": 1, "g_x": 1.04, "g_xx": np.linspace(-1.6, 1.6, points)}
        return data, datasets.sweep("cluster_xx", run.n_qubits, line, **solver)
    row = [(3 - g_x, g_x, 1) for g_x in np.linspace(0, 3, points)]
    return datasets.ternary_phases(run.n_qubits, **solver), datasets.sweep(
        "cluster_zz", run.n_qubits, row, **solver
    )


def perform(run: Run, examples: dict[str, datasets.Examples]) -> tuple[Result, bytes]:
    """Trains and scores one model. Returns the result and the `.keras` file."""
    # Only the workers pay for importing TensorFlow.
    from tfq_qcnn.studies.fitting import classifier_for, fit, scores

    start = time.perf_counter()
    train, validation = examples["train"].split(run.validation, run.seed)
    classes = list(train.classes)
    while run.spare_outcomes and len(classes) & len(classes) - 1:
        classes.append(f"unused {len(classes)}")
    source = {"family": train.family and train.family.stored(), "solver": run.solver()}
    model = classifier_for(train, n_classes=classes, source=source, **run.arguments())
    history = fit(model, train, validation, run)

    parts = {**examples, "train": train, "validation": validation}
    states = joined([part.states for part in parts.values()])
    # One draw of shots would leave more noise in the scores than the heads differ by.
    draws = [model.predict(states, verbose=0) for _ in range(DRAWS if run.shots else 1)]
    pieces = np.split(np.array(draws), np.cumsum([*map(len, parts.values())]), axis=1)
    predictions = {name: piece[0] for name, piece in zip(parts, pieces)}
    each = [
        scores(draw, parts[name], name)
        for name, piece in zip(parts, pieces)
        if name != "cut"
        for draw in piece
    ]
    measured = pd.DataFrame(each).mean().to_dict()
    record = {
        "format": FORMAT,
        "settings": run.model_dump(),
        "scores": {**measured, "seconds": round(time.perf_counter() - start, 2)},
        "history": history,
        "versions": _versions(),
    }
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.keras"))
        return Result(record, predictions), Path(folder, "model.keras").read_bytes()


@functools.cache
def _versions() -> dict[str, str]:
    found = ((name, [*importlib.metadata.distributions(name=name)]) for name in _LIBRARIES)
    return {name: installed[0].version for name, installed in found if installed}
