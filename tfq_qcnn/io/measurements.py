"""Finds the records in whatever holds measurements: a file, or the objects that Python has."""

import json
import math
import os
import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tfq_qcnn.checks import Array
from tfq_qcnn.io.files import PathLike, read_arrays, read_text
from tfq_qcnn.io.shot_tables import read_text_shots
from tfq_qcnn.io.shots import Shots, bases_of, of_words, rows_of, values_of
from tfq_qcnn.io.vendors import numbers_among, of_counts, of_sequences, vendors_shots

_BITS = ("bits", "counts", "counter", "bitstrings", "measurements", "samples", "snapshots", "spins")
_BASES = ("recipes", "bases", "basis")
_LABELS = ("labels", "label")
# These numbers describe a run, and are no couplings.
_BOOKKEEPING = ("shots", "n_shots", "seed", "n_qubits", "id", "index", "readout_error", "lattice")
_PAULI_WORD = re.compile("[XYZxyz]+")
# Fewer shots than this, and exactly as many as qubits, are more likely the rows of a picture.
_FEW_SHOTS = 20
# A picture is at most so many times as high as it is wide.
_TALLEST_PICTURE = 4
# Neighbouring rows are told from independent shots at so many standard errors.
_CORRELATED_ROWS, _BITS_COMPARED = 6, 2**22


@dataclass(frozen=True)
class Reader:
    """What the user has said that bears on where one record ends and the next begins.

    Attributes:
        lattice: The `(rows, columns)` of the system.
        as_listed: Whether sites are taken in the order given, whatever else suggests itself.
        parameters: Which columns of a table of shots are couplings.
    """

    lattice: tuple[int, int] | None = None
    as_listed: bool = False
    parameters: Sequence[str] | None = None

    def read(self, path: PathLike) -> list[Shots]:
        """The records in a NumPy file, in JSON, in a table or in lines of text."""
        name, suffix = os.fspath(path), Path(path).suffix.lower()
        if suffix in (".npy", ".npz"):
            arrays = read_arrays(path)
            return self._of_fields(
                name, arrays if suffix == ".npz" else {"bits": arrays.popitem()[1]}
            )
        text = read_text(path, growth=8)
        if suffix in (".json", ".jsonl") or re.match(r"[\s\[]*(Counter\()?\{", text):
            return self.records(name, parse_json(name, text))
        return self._of_text(name, text)

    def _of_text(self, name: str, text: str) -> list[Shots]:
        found = read_text_shots(name, text, self.parameters, self.as_listed or bool(self.lattice))
        return [self._on_lattice(shots) for shots in found]

    def records(self, name: str, data: Any, recipes: object = None) -> list[Shots]:
        """The records in counts, bit strings, arrays, a vendor's result, or a list of any of those.

        Args:
            name: What to call `data`.
            data: The measurements.
            recipes: Their bases: one for all, or in the form of the bits.
        """
        if hasattr(data, "recipes") and hasattr(data, "bits"):  # PennyLane's ClassicalShadow
            return self.records(name, data.bits, data.recipes)
        if isinstance(data, pd.DataFrame) and data.columns.inferred_type != "integer":
            return self._with_bases(self._of_text(name, data.to_csv(index=False)), recipes)
        if isinstance(data, Mapping) or hasattr(data, "get_counts"):
            return self._with_bases(self._of_object(name, data), recipes)
        if isinstance(data, (str, os.PathLike)):
            raise ValueError(f"Expected measurements in {name}, but got a name. Use read_shadows.")
        if isinstance(data, Iterator):
            data = list(data)
        if not hasattr(data, "__len__") or getattr(data, "shape", None) == () or not len(data):
            raise ValueError(f"Expected at least one shot in {name}, but got {data!r}.")
        first = next(iter(data))
        is_nested = isinstance(first, Mapping) or hasattr(first, "get_counts")
        if not (is_nested or hasattr(first, "recipes")):
            array = _regular(data)
            if array is not None:
                return self._of_array(name, array, recipes)
            if np.ndim(first) < 2 and not isinstance(next(iter(first), None), str):
                raise ValueError(f"Expected as many qubits in every shot of {name}.")
        found = []
        for index, (part, own) in enumerate(zip(data, self._for_each(name, recipes, len(data)))):
            reader, is_stack = self, isinstance(part, np.ndarray) and part.ndim == 3
            if is_stack and not (self.lattice or _is_bits_and_recipes(part)):
                reader = replace(self, lattice=part.shape[1:])  # Each part is one record.
            found += reader.records(f"{name}[{index}]", part, own)
        return found

    def _of_object(self, name: str, data: Any) -> list[Shots]:
        if hasattr(data, "task_metadata") and hasattr(data, "get_counts"):  # Braket's analog result
            program = data.additional_metadata and data.additional_metadata.dict()
            data = {"measurements": [*map(vars, data.measurements)], "program": program}
        if type(data).__module__.startswith("qiskit"):
            found = self.records(name, dict(data) if isinstance(data, dict) else data.get_counts())
            return [replace(shots, qubit_order="qiskit") for shots in found]
        if not isinstance(data, Mapping):
            return self.records(name, data.get_counts())
        if not all(isinstance(key, str) for key in data) or _is_counts(data):
            return [self._on_lattice(of_counts(name, data))]
        known = vendors_shots(name, data, as_listed=self.as_listed)
        if known is not None:
            return [self._on_lattice(shots) for shots in known]
        if {key.lower() for key in data} & {*_BITS, "post_sequence"}:
            return self._of_fields(name, data)
        if all(map(_PAULI_WORD.fullmatch, data)):
            return [self._of_settings(name, data)]
        return [shots for key in data for shots in self.records(f"{name}[{key}]", data[key])]

    def _of_settings(self, name: str, settings: Mapping[str, object]) -> Shots:
        """One record from counts or shots under each choice of bases, as `{"XZ": {"01": 5}}`."""
        parts = [one for word in settings for one in self.records(name, settings[word], word)]
        if len({one.values.shape[1] for one in parts}) > 1 or len(parts) > len(settings):
            raise ValueError(f"Expected shots of one length under each basis in {name}.")
        values = np.concatenate([one.values for one in parts])
        bases = [np.broadcast_to(np.asarray(one.bases), one.values.shape) for one in parts]
        return replace(parts[0], values=values, bases=np.concatenate(bases))

    def _of_fields(self, name: str, given: Mapping[str, Any]) -> list[Shots]:
        """The arrays of an `.npz` file, or the keys of an object: bits, and what goes with them."""
        fields = dict(given)

        def taken(*keys: str) -> Any:
            key = next((own for key in keys for own in fields if own.lower() == key), None)
            return None if key is None else fields.pop(key)

        recipes, labels, lattice = taken(*_BASES), taken(*_LABELS), taken("lattice")
        readout_error, before = taken("readout_error"), taken("pre_sequence")
        after = taken("post_sequence")
        bits = taken(*_BITS) if after is None else after
        if bits is None:
            wide = [key for key in fields if np.ndim(fields[key]) >= 2 or len(fields) == 1]
            if len(wide) != 1:
                raise ValueError(f"Expected 'bits' in {name}, but it holds {list(given)}.")
            bits = fields.pop(wide[0])
        reader = self
        if lattice is not None and self.lattice is None:
            reader = replace(self, lattice=tuple(np.ravel(lattice).tolist()))
        found = reader.records(name, bits, recipes)
        if after is not None:
            loaded = [None] * len(found) if before is None else reader.records(name, before)
            found = [*map(_after_loading, loaded, found)]
        if recipes is None:
            _refuse_stray_bases(name, fields, bits)
        found = [replace(shots, readout_error=readout_error) for shots in found]
        if labels is not None:
            each = np.atleast_1d(labels)
            if len(each) != len(found):
                raise ValueError(f"Expected {len(found)} labels in {name}, but got {len(each)}.")
            found = [replace(shots, label=label) for shots, label in zip(found, each)]
        return _with_parameters(found, fields)

    def _of_array(self, name: str, array: Array, recipes: object) -> list[Shots]:
        if array.dtype.kind in "US":
            array = array.astype(str)
            if array.ndim == 1:
                return self._with_bases([self._on_lattice(of_words(name, array))], recipes)
            if array.ndim == 2 and np.strings.str_len(array).max() == 1:
                return self._of_array(name, np.array([*map("".join, array)]), recipes)
        elif recipes is None and _is_bits_and_recipes(array):
            return self._of_array(name, array[..., 0, :, :], array[..., 1, :, :])
        elif array.ndim == 2 or (array.ndim == 3 and array.shape[1:] == self.lattice):
            values = values_of(name, array.reshape(len(array), -1))
            return self._with_bases([self._on_lattice(Shots(name, values))], recipes)
        elif array.ndim not in (3, 4):
            raise ValueError(
                f"Expected bits of shape (shots, qubits) or (records, shots, qubits) in {name}, "
                f"but got {array.shape}."
            )
        reader = self
        if array.ndim == 4:
            if self.lattice not in (None, array.shape[2:]):
                raise ValueError(
                    f"Expected pictures of {self.lattice} in {name}, but got {array.shape[2:]}."
                )
            reader = replace(self, lattice=(array.shape[2], array.shape[3]))
        elif array.ndim == 3 and not self.lattice and not self.as_listed:
            _refuse_pictures(name, array, recipes)
        parts = zip(array, self._for_each(name, recipes, len(array)))
        return [
            shots
            for index, (part, own) in enumerate(parts)
            for shots in reader._of_array(f"{name}[{index}]", part, own)
        ]

    def _for_each(self, name: str, recipes: Any, count: int) -> Sequence[object]:
        """Each record's recipes."""
        if _is_one_basis(recipes):
            return [recipes] * count
        is_array = isinstance(recipes, np.ndarray) and recipes.dtype.kind not in "US"
        if is_array and recipes.ndim == 2:  # The same bases for the shots of every record.
            return [recipes] * count
        if len(recipes) != count and all(
            np.isscalar(one) and len(str(one)) == 1 for one in recipes
        ):
            return [recipes] * count  # A basis for each qubit.
        if len(recipes) != count:
            raise ValueError(
                f"Expected recipes for the {count} records of {name}, but got {len(recipes)}."
            )
        return recipes

    def _with_bases(self, found: list[Shots], recipes: object) -> list[Shots]:
        if recipes is None:
            return found
        each = [recipes] if len(found) == 1 else self._for_each(found[0].name, recipes, len(found))
        return [*map(with_bases, found, each)]

    def _on_lattice(self, shots: Shots) -> Shots:
        """The shots on the user's lattice. Pictures may be flattened, or stacked row on row."""
        if self.lattice is None or shots.lattice == self.lattice:
            return shots
        (rows, columns), (count, width) = self.lattice, shots.values.shape
        if shots.lattice == (columns, rows):
            values = shots.values.reshape(count, -1, columns, rows).mT.reshape(count, width)
            return replace(shots, values=values, lattice=self.lattice)
        if shots.lattice is None and width % (rows * columns) == 0:
            return replace(shots, lattice=self.lattice, periodic=False)
        is_plain = shots.lattice is None and shots.bases is None and not shots.is_counted
        if is_plain and width == columns and count % rows == 0:
            values = shots.values.reshape(-1, rows * columns)
            return replace(shots, values=values, lattice=self.lattice)
        raise ValueError(
            f"Expected shots of {rows} × {columns} sites in {shots.name}, but got "
            f"{shots.lattice or width}."
        )


def with_bases(shots: Shots, recipes: object) -> Shots:
    """The shots in the bases `recipes`: one, one for each qubit or shot, or one for each bit.

    Raises:
        ValueError: If their shape fits none of those, or the source has other bases of its own.
    """
    bases, (count, width) = bases_of(shots.name, recipes), shots.values.shape
    if bases.size == count * width and (bases.shape[:1] == (count,) or count == 1):
        bases = bases.reshape(count, width)
    elif bases.shape in ((width,), (1, width), shots.lattice):
        bases = bases.ravel()
    elif bases.shape in ((count,), (count, 1)):
        bases = bases.reshape(count, 1)
    elif bases.ndim:
        raise ValueError(
            f"Expected bits and recipes of one shape in {shots.name}, but got {(count, width)} and "
            f"{bases.shape}."
        )
    if shots.bases is not None and (shots.bases != bases).any():
        raise ValueError(f"Expected no other bases for {shots.name}, which names its own.")
    return replace(shots, bases=bases)


def parse_json(name: str, text: str) -> object:
    """JSON, a value of it on each line, or a dictionary of counts as Python prints it.

    Raises:
        ValueError: If it is none of those, or an object has a key twice.
    """

    def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
        unique = dict(pairs)
        if len(unique) < len(pairs):
            twice = statistics.mode(key for key, _ in pairs)
            raise ValueError(f"Expected each key once in {name}, but {twice!r} is repeated.")
        return unique

    if '"' not in text:
        text = re.sub(r"Counter\((\{[^}]*\})\)", r"\1", text).replace("'", '"')
    decoder, space = json.JSONDecoder(object_pairs_hook=without_repeats), re.compile(r"\s*")
    values, end = list[object](), 0
    try:
        while (start := next(space.finditer(text, end)).end()) < len(text) or not values:
            value, end = decoder.raw_decode(text, start)
            values.append(value)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"Cannot read {name} as JSON: {error}.") from None
    return values if len(values) > 1 else values[0]


def _is_counts(data: Mapping[str, object]) -> bool:
    """Whether none of its values holds more, as a record or a vendor's result would."""
    kinds = set(map(type, data.values()))
    return all(issubclass(kind, (int, float, str, np.generic, type(None))) for kind in kinds)


def _regular(data: object) -> Array | None:
    """`data` as one array with NaN for `None`, unless its parts differ in shape."""
    try:
        array = np.asarray(data)
        if array.dtype == object:
            is_text = isinstance(array.flat[0], str)
            array = np.array(array.tolist(), str if is_text else float)
    except (ValueError, TypeError):
        return None
    return array


def _is_one_basis(recipes: object) -> bool:
    """Whether `recipes` are none, one letter or number, or one word for all shots."""
    return recipes is None or np.isscalar(recipes) or getattr(recipes, "ndim", None) == 0


def _is_bits_and_recipes(array: Array) -> bool:
    """Whether it is PennyLane's `(2, shots, qubits)`, or a stack of those: only recipes have 2s."""
    if array.ndim not in (3, 4) or array.shape[-3] != 2 or not array.size:
        return False
    return bool(array[..., 0, :, :].max() <= 1 and array[..., 1, :, :].max() == 2)


def _refuse_pictures(name: str, array: Array, recipes: object) -> None:
    """`(shots, rows, columns)` has the axes of `(records, shots, qubits)`.

    Shots are independent, whereas a row of a picture is more like the next than like others.
    """
    count, height, width = array.shape
    if count < 2 or not _is_one_basis(recipes) or not 3 <= height <= _TALLEST_PICTURE * width:
        return
    is_doubtful = height == width < _FEW_SHOTS
    if not is_doubtful and height > 3:
        some = array[:: math.ceil(array.size / _BITS_COMPARED)]
        near, far = ((some[:, :-lag] == some[:, lag:]).mean(axis=(1, 2)) for lag in (1, 2))
        # No mean of so many bits is surer than if they were independent coins.
        error = max((near - far).std() / np.sqrt(len(some)), 1 / np.sqrt(some.size))
        is_doubtful = abs((near - far).mean()) > _CORRELATED_ROWS * error
    if is_doubtful:
        raise ValueError(
            f"{name}, of shape {array.shape}, looks like {count} pictures of {height} × {width} "
            f"sites. If so, pass lattice=({height}, {width}). If it is {count} records of {height} "
            "shots of a chain, pass as_listed=True."
        )


def _after_loading(before: Shots | None, after: Shots) -> Shots:
    loaded = np.ones_like(after.values) if before is None else before.values
    return replace(of_sequences(after.name, loaded, after.values), lattice=after.lattice)


def _refuse_stray_bases(name: str, fields: Mapping[str, object], bits: object) -> None:
    """Bases under a name that we do not know must not pass for measurements in Z."""
    for key, value in fields.items():
        array = None if isinstance(value, Mapping) else _regular(value)
        if array is None or not array.size:
            continue
        is_letters = array.dtype.kind == "U" and _PAULI_WORD.fullmatch(array.flat[0])
        if is_letters or (array.ndim >= 2 and array.shape == getattr(_regular(bits), "shape", ())):
            raise ValueError(
                f"Expected any bases in {name} under 'recipes' or 'basis', but {key!r} looks like "
                "them. Rename it, or leave it out."
            )


def _with_parameters(found: list[Shots], fields: Mapping[str, object]) -> list[Shots]:
    """The records, with those of `fields` that are one number, or one for each of them."""
    columns: dict[str, object] = {}
    for key, value in fields.items():
        if isinstance(value, Mapping):
            columns |= numbers_among(value)
        elif key.lower() not in _BOOKKEEPING:
            array = _regular(value)
            if array is not None and array.dtype.kind in "iuf" and array.ndim <= 1:
                columns[key] = array
    return with_parameters(found, columns, strict=False)


def with_parameters(
    found: list[Shots], columns: Mapping[str, object], *, strict: bool
) -> list[Shots]:
    """The records, each with its own value of each parameter.

    One record may also have a value for each shot, and is then split into a record for each point.

    Raises:
        ValueError: If `strict`, and a column has any other length. Otherwise that one is left out.
    """
    arrays = {key: np.asarray(values, float) for key, values in columns.items()}
    n_shots = len(found[0].values) if len(found) == 1 else 0
    by_shot = [key for key, array in arrays.items() if n_shots > 1 and array.shape == (n_shots,)]
    if not strict:  # A number that no two shots share, such as a time, is no coupling.
        by_shot = [key for key in by_shot if 2 * len(np.unique(arrays[key])) <= n_shots]
    if by_shot:
        points = np.stack([arrays[key] for key in by_shot], 1)
        points, groups = np.unique(points, axis=0, return_inverse=True)
        parts = enumerate(found[0][rows] for rows in rows_of(groups.ravel()))
        found = [replace(shots, name=f"{shots.name}[{index}]") for index, shots in parts]
        arrays |= dict(zip(by_shot, points.T))
    for key, array in [*arrays.items()]:
        if array.shape not in ((), (len(found),)):
            if strict:
                raise ValueError(
                    f"Expected a value of {key!r} for each of the {len(found)} records, but got "
                    f"the shape {array.shape}."
                )
            del arrays[key]
    rows = {key: np.broadcast_to(array, len(found)).tolist() for key, array in arrays.items()}
    return [
        replace(shots, parameters={**shots.parameters, **{key: rows[key][index] for key in rows}})
        for index, shots in enumerate(found)
    ]
