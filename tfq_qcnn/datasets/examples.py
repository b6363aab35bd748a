"""Labelled states, and their stored form."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfq_qcnn import io
from tfq_qcnn.checks import Array, check_count
from tfq_qcnn.circuits import storage
from tfq_qcnn.datasets.labels import UNKNOWN, Labels
from tfq_qcnn.physics import Family
from tfq_qcnn.states import KINDS, as_batch
from tfq_qcnn.states.windows import windows

FORMAT = 2


@dataclass(frozen=True, eq=False)
class Examples:
    """Inputs for a model, with what is known about them.

    Attributes:
        states: A batch of states of any kind, or rows of features.
        labels: Indices into `classes`, of shape `(count,)`, with -1 where the class is not known.
            They carry their names with them. `None` if no class is known. For a regression, numbers
            `(count, quantities)`.
        classes: The names of the classes.
        couplings: For ground states, the points `(count, len(family.parameters))`.
        family: For ground states, their Hamiltonian.
        kind: The name of the kind of input. Only `"features"` needs saying.
        unmeasured: For windows from measurements, the Pauli strings that some record lacks.
        shots: For those, about how many independent shots of a window each rests on.
        names: For measurements, the record that each comes from.
        solver: For a sweep, its `n_qubits` and options, with which more points can be solved.
    """

    states: Any
    labels: Any = None
    classes: tuple[str, ...] = ()
    couplings: Any = None
    family: Family | None = None
    kind: str = ""
    unmeasured: tuple[str, ...] = ()
    shots: Any = None
    names: Any = None
    solver: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        settle = vars(self).update
        if not self.kind:
            kind, states = as_batch(self.states)
            settle(kind=kind.name, states=states)
        settle(unmeasured=tuple(self.unmeasured))
        settle(classes=tuple(self.classes or getattr(self.labels, "classes", ())))
        if np.size(self.labels) and np.all(np.asarray(self.labels) == UNKNOWN):
            settle(labels=None)
        elif self.classes and np.ndim(self.labels) == 1:
            own = getattr(self.labels, "classes", self.classes)
            settle(labels=Labels(self.labels, own).among(self.classes))
            settle(classes=self.labels.classes)

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        return f"<{len(self)} examples of the classes {list(self.classes)}>"

    def __getitem__(self, rows: slice | Sequence[int] | Array) -> "Examples":
        """The examples at a slice, a list of rows or a mask."""
        index = rows if isinstance(rows, slice) else np.arange(len(self))[rows]
        taken = {name: rows[index] for name, rows in self._rows("labels", "couplings").items()}
        return replace(self, states=KINDS[self.kind].taken(self.states, index), **taken)

    def _rows(self, *others: str) -> dict[str, Any]:
        """What is known about each example of its record, and of those `others`."""
        every = {name: getattr(self, name) for name in ("shots", "names", *others)}
        return {name: rows for name, rows in every.items() if rows is not None}

    def __add__(self, other: "Examples") -> "Examples":
        """Both sets of examples as one. Classes of the same name become one."""
        if self.kind != other.kind:
            raise ValueError(f"Expected one kind of input, but got {self.kind} and {other.kind}.")
        both = (self, other)
        alike = self.family and other.family and self.family.stored() == other.family.stored()
        measured: dict[str, Any] = {
            name: np.r_[rows, other._rows()[name]] if other._rows() else None
            for name, rows in self._rows().items()
        }
        labels = [
            Labels(np.full(len(e), UNKNOWN), e.classes) if e.labels is None else e.labels
            for e in both
        ]
        return replace(
            self,
            states=KINDS[self.kind].joined([self.states, other.states]),
            labels=None if self.labels is other.labels is None else np.concatenate(labels),
            classes=tuple(dict.fromkeys(self.classes + other.classes)),
            couplings=np.concatenate([self.couplings, other.couplings]) if alike else None,
            family=self.family if alike else None,
            solver=self.solver if alike and self.solver == other.solver else None,
            unmeasured=tuple(sorted({*self.unmeasured, *other.unmeasured})),
            **measured,
        )

    def labelled(self, labels: Array) -> "Examples":
        """The same examples, with other labels and their classes."""
        return replace(self, labels=labels, classes=getattr(labels, "classes", self.classes))

    def windows(self, size: int, **options: Any) -> "Examples":
        """The same examples, with `windows` in place of their states."""
        solver = self.solver and {**self.solver, "window": size, "basis": options.get("basis")}
        states = windows(self.states, size, **options)
        return replace(self, states=states, kind="densities", solver=solver)

    def with_classes(self, classes: Sequence[str]) -> "Examples":
        """The same examples, numbered by `classes`, and then by any others that they have."""
        labels = self.labels
        if isinstance(labels, Labels):
            used = [name for name in self.classes if name in set(labels.names)]
            every = [*dict.fromkeys([*classes, *used])]
            labels = Labels(labels.among(every), every)
        return replace(self, labels=labels, classes=tuple(classes))

    def held_out(self, fraction: float, seed: int = 0) -> Array:
        """A mask of a random `fraction` of each class, and never of a whole one."""
        check_count("seed", seed, minimum=0)
        if not 0 <= fraction < 1:
            raise ValueError(f"Expected a fraction from 0 to below 1, but got {fraction}.")
        labels = self.labels if np.ndim(self.labels) == 1 else np.zeros(len(self))
        # RandomState's stream is frozen, so a seed means one split in every NumPy.
        random, held = np.random.RandomState(seed), np.zeros(len(self), bool)
        for label in np.unique(labels):
            rows = random.permutation(np.flatnonzero(labels == label))
            held[rows[: min(round(fraction * len(rows)), len(rows) - 1)]] = True
        return held

    def split(self, fraction: float, seed: int = 0) -> tuple["Examples", "Examples"]:
        """The rest, and a random `fraction` of each class. Every class stays in the rest."""
        held = self.held_out(fraction, seed)
        return self[~held], self[held]


@dataclass(frozen=True)
class Dataset:
    """Examples to train on, and examples to test on, whose classes are numbered alike."""

    train: Examples
    test: Examples

    def __post_init__(self) -> None:
        if self.train.classes:
            vars(self).update(test=self.test.with_classes(self.train.classes))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.train.classes

    def save(self, path: io.PathLike, *, overwrite: bool = False) -> None:
        """Writes one `.npz` file, which `load` reads."""
        io.check_absent([path], overwrite)
        header: dict[str, Any] = {"format": FORMAT}
        arrays = {}
        for part, examples in vars(self).items():
            header[part] = {}
            for name, value in vars(examples).items():
                if isinstance(value, np.ndarray):
                    # Circuits in TFQ's form are bytes, which NumPy would pickle as objects.
                    arrays[f"{part}_{name}"] = (
                        value.astype(bytes) if value.dtype == object else value
                    )
                elif isinstance(value, list):
                    header[part]["circuits"] = storage.to_text(value)
                else:
                    header[part][name] = value.stored() if isinstance(value, Family) else value
        with io.atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, header=json.dumps(header), **arrays)


def load(path: io.PathLike) -> Dataset:
    """The data set that `Dataset.save` wrote."""
    arrays = io.read_arrays(path)
    if "header" not in arrays:
        raise ValueError(
            f"Expected a data set written by Dataset.save, but {path} holds only {list(arrays)}. "
            "Read arrays of your own with read_states."
        )
    header = json.loads(str(arrays["header"]))
    io.check_format("a data set", header["format"], FORMAT)

    def examples(part: str) -> Examples:
        fields = header[part] | {
            name.removeprefix(f"{part}_"): array
            for name, array in arrays.items()
            if name.startswith(part)
        }
        if "circuits" in fields:
            fields["states"] = storage.from_text(fields.pop("circuits"))
        return Examples(
            **fields | {"family": fields["family"] and Family.restored(fields["family"])}
        )

    return Dataset(examples("train"), examples("test"))
