"""Where a problem's examples come from: its `[hamiltonian]` and regions, or its `[data]`."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pydantic
from pydantic import BeforeValidator, Field

from tfq_qcnn import datasets
from tfq_qcnn.checks import check_choice, check_memory
from tfq_qcnn.datasets import Dataset, Examples
from tfq_qcnn.datasets.sweeps import grid
from tfq_qcnn.datasets.tasks import TASKS
from tfq_qcnn.layers.encodings import ENCODINGS
from tfq_qcnn.options import Count, Options, Share, one_of
from tfq_qcnn.physics import FAMILIES, Family
from tfq_qcnn.physics.solve import Solver


class Loaded(NamedTuple):
    """Examples, and what a model needs to know to take more like them."""

    data: Dataset
    source: dict[str, Any]


class Span(Options):
    """Equally spaced values, ends included."""

    start: float = Field(alias="from")
    stop: float = Field(alias="to")
    points: Count


def _values(given: Any) -> Any:
    if isinstance(given, dict):
        span = Span.model_validate(given)
        check_memory(f"A span of {span.points:,} points", 4096 * span.points, "Use fewer points.")
        return np.linspace(span.start, span.stop, span.points).tolist()
    return given if isinstance(given, list) else [given]


class Region(Options):
    """Every combination of some couplings, and their phase if the family does not know it."""

    couplings: dict[str, Annotated[list[float], BeforeValidator(_values), Field(min_length=1)]]
    label: Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)] | None = None


class Hamiltonian(Solver):
    """A built-in family by name, or patterns under the names of their couplings."""

    n_qubits: Count
    family: Annotated[str, one_of("family", FAMILIES)] | None = None
    terms: dict[str, str] | None = None
    periodic: bool = False
    bonds: list[list[int]] | None = None

    @property
    def in_use(self) -> set[str]:
        return set(type(self).model_fields)

    def as_family(self) -> Family:
        if (self.family is None) == (self.terms is None):
            raise ValueError("Expected either 'family' or 'terms' under [hamiltonian].")
        base = FAMILIES[self.family] if self.family else Family(self.terms or {})
        return replace(base, periodic=self.periodic, bonds=self.bonds)

    def load(self, train: Sequence[Region], test: Sequence[Region], **solving: Any) -> Loaded:
        family, solver = self.as_family(), Solver.among(self)
        # Every region is checked before the first is solved.
        phases = [family.phase(grid(family, region.couplings)) for region in (*train, *test)]
        if any(region.label is None and (p < 0).all() for region, p in zip(train, phases)):
            raise ValueError("Expected a label in each [[train]] whose phases are not known.")
        given = tuple(dict.fromkeys(region.label for region in train if region.label))
        is_own = all(region.label for region in train) and not set(given) <= set(family.phases)
        classes = given if is_own else tuple(dict.fromkeys(family.phases + given))
        for label in filter(None, (region.label for region in test)):
            check_choice("label", label, classes)

        def examples(region: Region) -> Examples:
            found = datasets.sweep(
                family, self.n_qubits, region.couplings, label=region.label, **solver, **solving
            )
            # Reference phases say nothing about classes that the user has named otherwise.
            return (
                replace(found, labels=None) if is_own and not region.label else found
            ).with_classes(classes)

        first, *rest = map(examples, train)
        data = Dataset(sum(rest, first), sum(map(examples, test), first[:0]))
        return Loaded(data, {"family": family.stored(), "solver": solver})


_KEYS = {
    "task": {"n_qubits", "resolution", *Solver.model_fields},
    "saved": set(),
    "states": {"labels", "qubit_order", "test"},
    "table": {"n_qubits", "label", "features", "ignore", "encoding", "test"},
}


class Data(Solver):
    """A built-in task, a saved data set, a file of states or a table. Paths start at the file."""

    task: (
        Annotated[
            str,
            BeforeValidator(lambda name: str(name).removesuffix("_phases")),
            one_of("task", TASKS),
        ]
        | None
    ) = None
    saved: Path | None = None
    states: Path | None = None
    table: Path | None = None
    n_qubits: Count | None = None
    resolution: Count = 64
    labels: Path | None = None
    qubit_order: Literal["cirq", "qiskit"] | None = None
    label: str = "label"
    features: list[str] | None = None
    ignore: list[str] = Field(default_factory=list)
    encoding: Annotated[str, one_of("encoding", ENCODINGS)] = "amplitude"
    test: Share = 0.2

    @pydantic.model_validator(mode="after")
    def _one_source(self) -> "Data":
        idle = self.model_fields_set - self.in_use
        if idle:
            raise ValueError(f"The key {min(idle)!r} has no meaning beside this source. Remove it.")
        if self.states and self.qubit_order is None:
            raise ValueError(
                "Expected qubit_order = 'cirq' or 'qiskit', which the file cannot tell."
            )
        return self

    @property
    def in_use(self) -> set[str]:
        given = [source for source in _KEYS if getattr(self, source) is not None]
        if len(given) != 1:
            raise ValueError(f"Expected exactly one of {', '.join(map(repr, _KEYS))}.")
        return {*given, *_KEYS[given[0]]}

    @property
    def is_split(self) -> bool:
        """Whether the model's seed picks the test examples."""
        return "test" in self.in_use

    def files(self, folder: Path) -> list[Path]:
        return [folder / value for _, value in self if isinstance(value, Path)]

    def load(self, folder: Path, seed: int, **solving: Any) -> Loaded:
        source: dict[str, Any] = {}
        if self.task:
            make, settings = TASKS[self.task], self.model_dump(exclude={"task"}, exclude_unset=True)
            known = inspect.signature(make).parameters
            if "resolution" not in known:
                settings.pop("resolution", None)
            if "solver" in known:
                settings, source = settings | solving, {"solver": Solver.among(self)}
            elif Solver.among(settings):
                raise ValueError(f"Expected no solver for {self.task}, which has no Hamiltonian.")
            data = make(**settings)
        elif self.saved:
            data = datasets.load(folder / self.saved)
        elif self.table:
            columns = {"features": self.features, "ignore": self.ignore}
            examples, names = datasets.read_features(folder / self.table, self.label, **columns)  # type: ignore[arg-type]
            data, source = Dataset(*examples.split(self.test, seed)), {"columns": names}
        else:
            examples = datasets.read_states(*self.files(folder), qubit_order=str(self.qubit_order))
            data = Dataset(*examples.split(self.test, seed))
        if data.train.family:
            source["family"] = data.train.family.stored()
        return Loaded(data, source)
