"""The problem file: which data to learn from, with which model, and how."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import Field, PositiveInt

from tfq_qcnn import datasets
from tfq_qcnn.checks import check_choice, check_memory
from tfq_qcnn.datasets import Dataset, Examples
from tfq_qcnn.datasets.sweeps import grid
from tfq_qcnn.io import PathLike
from tfq_qcnn.physics import Family
from tfq_qcnn.studies.settings import Model, Settings, Share, Solver, Training, read_toml, validated

TASKS = ("binary_phases", "ternary_phases", "excited_cluster_states")


class Span(Settings):
    """Equally spaced values, ends included."""

    start: float = Field(alias="from")
    stop: float = Field(alias="to")
    points: PositiveInt


def _values(given: Any) -> Any:
    if isinstance(given, dict):
        span = Span.model_validate(given)
        check_memory(f"A span of {span.points:,} points", 4096 * span.points, "Use fewer points.")
        return np.linspace(span.start, span.stop, span.points).tolist()
    return given if isinstance(given, list) else [given]


class Region(Settings):
    """Every combination of some couplings, and their phase if the family does not know it."""

    couplings: dict[
        str, Annotated[list[float], pydantic.BeforeValidator(_values), Field(min_length=1)]
    ]
    label: Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)] | None = None


class Hamiltonian(Solver):
    """A built-in family by name, or patterns under the names of their couplings."""

    n_qubits: PositiveInt
    family: str | None = None
    terms: dict[str, str] | None = None
    periodic: bool = False
    bonds: list[list[int]] | None = None

    def as_family(self) -> Family:
        if (self.family is None) == (self.terms is None):
            raise ValueError("Expected either 'family' or 'terms' under [hamiltonian].")
        return Family.restored({**self.model_dump(), "name": self.family})


class Data(Settings):
    """A built-in task, a saved data set, a file of states or a table. Paths start at the file."""

    task: str | None = None
    saved: Path | None = None
    states: Path | None = None
    table: Path | None = None
    n_qubits: PositiveInt | None = None
    labels: Path | None = None
    qubit_order: Literal["cirq", "qiskit"] | None = None
    label: str = "label"
    features: list[str] | None = None
    ignore: list[str] = Field(default_factory=list)
    encoding: Literal["amplitude", "angle"] = "amplitude"
    test: Share = 0.2

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> "Data":
        given = [source for source in _KEYS if getattr(self, source) is not None]
        if len(given) != 1:
            raise ValueError(f"Expected exactly one of {', '.join(map(repr, _KEYS))}.")
        for key in self.model_fields_set - {given[0], *_KEYS[given[0]]}:
            raise ValueError(f"The key {key!r} has no meaning beside {given[0]!r}. Remove it.")
        if self.states and self.qubit_order is None:
            raise ValueError(
                "Expected qubit_order = 'cirq' or 'qiskit', which the file cannot tell."
            )
        return self


_KEYS = {
    "task": ["n_qubits"],
    "saved": [],
    "states": ["labels", "qubit_order", "test"],
    "table": ["n_qubits", "label", "features", "ignore", "encoding", "test"],
}


class Problem(Settings):
    """A whole problem file."""

    hamiltonian: Hamiltonian | None = None
    train: list[Region] = Field(default_factory=list)
    test: list[Region] = Field(default_factory=list)
    data: Data | None = None
    model: Model = Model()
    training: Training = Training()

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> "Problem":
        from_hamiltonian = self.hamiltonian and self.train and not self.data
        if not (
            from_hamiltonian or (self.data and not (self.hamiltonian or self.train or self.test))
        ):
            raise ValueError(
                "Expected either [data], or [hamiltonian] with at least one [[train]]."
            )
        return self

    @classmethod
    def read(cls, path: PathLike) -> "Problem":
        return validated(cls, read_toml(path), path)

    def dataset(self, folder: Path) -> tuple[Dataset, list[str] | None]:
        """The examples, and for a table the columns that are their features."""
        if self.hamiltonian is not None:
            return self._ground_states(self.hamiltonian), None
        data = self.data
        assert data is not None
        if data.task is not None:
            check_choice("task", data.task, TASKS)
            return getattr(datasets, data.task)(
                **data.model_dump(include={"n_qubits"}, exclude_none=True)
            ), None
        if data.saved is not None:
            return datasets.load(folder / data.saved), None
        if data.table is not None:
            examples, columns = datasets.read_features(
                folder / data.table, data.label, features=data.features, ignore=data.ignore
            )
            return Dataset(*examples.split(data.test, self.model.seed)), columns
        assert data.states is not None and data.qubit_order is not None
        examples = datasets.read_states(
            folder / data.states, data.labels and folder / data.labels, qubit_order=data.qubit_order
        )
        return Dataset(*examples.split(data.test, self.model.seed)), None

    def _ground_states(self, hamiltonian: Hamiltonian) -> Dataset:
        family = hamiltonian.as_family()
        # Every region is checked before the first is diagonalised.
        for region in self.train + self.test:
            known = (family.phase(grid(family, region.couplings)) >= 0).all()
            if region in self.train and region.label is None and not known:
                raise ValueError(
                    "Expected a label in each [[train]] for which no reference phases are known."
                )
        given = tuple(dict.fromkeys(region.label for region in self.train if region.label))
        classes = (
            given
            if all(region.label for region in self.train) and not set(given) <= set(family.phases)
            else tuple(dict.fromkeys(family.phases + given))
        )
        for region in self.test:
            if region.label is not None:
                check_choice("label", region.label, classes)

        def examples(regions: list[Region]) -> Examples:
            first, *rest = (
                datasets.sweep(
                    family, hamiltonian.n_qubits, r.couplings, label=r.label, **hamiltonian.solver()
                )
                for r in regions
            )
            return sum(rest, first).with_classes(classes)

        train = examples(self.train)
        return Dataset(train, examples(self.test) if self.test else train[:0])
