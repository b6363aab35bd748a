"""Labelled states, and their stored form."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfq_qcnn.checks import check_count
from tfq_qcnn.circuits import storage
from tfq_qcnn.circuits.preparation import is_circuit_list
from tfq_qcnn.io import PathLike, atomic, check_absent, check_format, read_arrays
from tfq_qcnn.mps import joined
from tfq_qcnn.physics import Family

FORMAT = 1


@dataclass(frozen=True, eq=False)
class Examples:
    """Inputs for a model, with what is known about them.

    Attributes:
        states: State vectors `(count, 2**n_qubits)`, padded matrix product states, Cirq
            circuits, or rows of features.
        labels: Indices into `classes`, of shape `(count,)`, if known.
        classes: The names of the classes.
        couplings: For ground states, the points `(count, len(family.terms))`.
        family: For ground states, their Hamiltonian.
    """

    states: Any
    labels: Any = None
    classes: tuple[str, ...] = ()
    couplings: Any = None
    family: Family | None = None

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        return f"<{len(self)} examples of the classes {list(self.classes)}>"

    def __getitem__(self, rows: slice | Sequence[int] | NDArray[Any]) -> "Examples":
        """The examples at a slice, a list of rows or a mask."""
        index = np.arange(len(self))[rows]
        return replace(
            self,
            states=[self.states[i] for i in index]
            if is_circuit_list(self.states)
            else self.states[rows],
            labels=None if self.labels is None else self.labels[index],
            couplings=None if self.couplings is None else self.couplings[index],
        )

    def __add__(self, other: "Examples") -> "Examples":
        """Both sets of examples as one. Classes of the same name become one."""
        classes = tuple(dict.fromkeys(self.classes + other.classes))
        labels = couplings = None
        if self.labels is not None and other.labels is not None:
            labels = np.concatenate([self.labels, other.with_classes(classes).labels])
        if self.family and other.family and self.family.stored() == other.family.stored():
            couplings = np.concatenate([self.couplings, other.couplings])
        parts = (self.states, other.states)
        states = [*parts[0], *parts[1]] if is_circuit_list(self.states) else joined(parts)
        return Examples(
            states, labels, classes, couplings, None if couplings is None else self.family
        )

    def with_classes(self, classes: Sequence[str]) -> "Examples":
        """The same examples, numbered by `classes`. Labels are dropped if one is not listed."""
        labels = None
        if self.labels is not None:
            places = [classes.index(name) if name in classes else -1 for name in self.classes]
            labels = np.array(places)[self.labels]
        return replace(
            self,
            labels=labels if labels is not None and (labels >= 0).all() else None,
            classes=tuple(classes),
        )

    def split(self, fraction: float, seed: int = 0) -> tuple["Examples", "Examples"]:
        """The rest, and a random `fraction` of each class. Every class stays in the rest."""
        check_count("seed", seed, minimum=0)
        if not 0 <= fraction < 1:
            raise ValueError(f"Expected a fraction from 0 to below 1, but got {fraction}.")
        labels = np.zeros(len(self)) if self.labels is None else self.labels
        # RandomState's stream is frozen, so a seed means one split in every NumPy.
        random, held = np.random.RandomState(seed), np.zeros(len(self), bool)
        for label in np.unique(labels):
            rows = random.permutation(np.flatnonzero(labels == label))
            held[rows[: min(round(fraction * len(rows)), len(rows) - 1)]] = True
        return self[~held], self[held]


@dataclass(frozen=True)
class Dataset:
    """Examples to train on, and examples to test on."""

    train: Examples
    test: Examples

    @property
    def classes(self) -> tuple[str, ...]:
        return self.train.classes

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Writes one `.npz` file, which `load` reads."""
        check_absent([path], overwrite)
        header: dict[str, Any] = {"format": FORMAT}
        arrays = {}
        for part, examples in (("train", self.train), ("test", self.test)):
            header[part] = {
                "classes": examples.classes,
                "family": examples.family and examples.family.stored(),
            }
            for name in ("states", "labels", "couplings"):
                value = getattr(examples, name)
                if is_circuit_list(value):
                    header[part]["circuits"] = storage.to_text(value)
                elif value is not None:
                    arrays[f"{part}_{name}"] = value
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, header=json.dumps(header), **arrays)


def load(path: PathLike) -> Dataset:
    """The data set that `Dataset.save` wrote."""
    arrays = read_arrays(path)
    if "header" not in arrays:
        raise ValueError(
            f"Expected a data set written by Dataset.save, but {path} holds only {list(arrays)}. "
            "Read arrays of your own with read_states."
        )
    header = json.loads(str(arrays["header"]))
    check_format("a data set", header["format"], FORMAT)

    def examples(part: str) -> Examples:
        about = header[part]
        return Examples(
            storage.from_text(about["circuits"])
            if "circuits" in about
            else arrays[f"{part}_states"],
            arrays.get(f"{part}_labels"),
            tuple(about["classes"]),
            arrays.get(f"{part}_couplings"),
            about["family"] and Family.restored(about["family"]),
        )

    return Dataset(examples("train"), examples("test"))
