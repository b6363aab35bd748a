"""The results of Amazon Braket, Bloqade, Pulser and Qiskit, as their own libraries save them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tfq_qcnn.checks import Array
from tfq_qcnn.io.registers import register_of, spacing
from tfq_qcnn.io.shots import BLANK, Shots, of_words, values_of

Json = Mapping[str, Any]

_GOOD_SHOTS = ("Success", "Completed", None)
_FAILED_SHOTS = (
    *("Failure", "Partial Success"),
    *("MissingPreSequence", "MissingPostSequence", "MissingMeasurement"),
)
_MICRO = 1e-6

logger = logging.getLogger("tfq_qcnn")


def vendors_shots(name: str, data: Json, *, as_listed: bool) -> list[Shots] | None:
    """A record for each task in a vendor's JSON, or `None` if `data` is no such thing.

    Args:
        name: Its file.
        data: The parsed JSON.
        as_listed: Whether to leave the atoms in the file's order, wherever they lie.

    Raises:
        ValueError: If a part that the format needs is missing, or a task has no good shot.
    """
    try:
        if any(key.startswith("bloqade.") for key in data):
            return _bloqade(name, data, as_listed)
        if "measuredQubits" in data:
            return [_braket_circuit(name, data)]
        if _is_list_of_objects(data.get("measurements")) or "shot_outputs" in data:
            return [_atoms(name, data, as_listed)]
        if "atom_order" in data and "tagmap" in data:
            return _pulser(name, data)
        if counts := qiskit_counts(data):
            return _qiskit(name, data, counts)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise ValueError(
            f"Expected {name} as its vendor's library saves it, but a part is missing or of "
            f"another type: {error!r}."
        ) from None
    return None


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)


def _find(data: Json, *keys: str) -> Any:
    """The first value under any of `keys`, in `data` or in an object within it, or `None`."""
    for key in keys:
        if data.get(key) is not None:
            return data[key]
    for inner in data.values():
        if isinstance(inner, Mapping) and (value := _find(inner, *keys)) is not None:
            return value
    return None


def _bloqade(name: str, data: Json, as_listed: bool) -> list[Shots]:
    """What `bloqade.analog.save` writes for a batch of tasks, or for one."""
    found, unfinished = [], []
    for number, task in _find(data, "tasks") or [(0, data)]:
        if not _find(task, "shot_outputs"):
            unfinished.append(number)
            continue
        shots = _atoms(f"{name}[{number}]", task, as_listed)
        assigned = numbers_among(_find(task, "metadata") or {})
        found.append(replace(shots, parameters=assigned or shots.parameters))
    if not found:
        raise ValueError(f"Expected results in {name}, but no task has any. Fetch them, and save.")
    if unfinished:
        logger.warning(f"The tasks {unfinished} of {name} have no results, and are left out.")
    return found


def numbers_among(fields: Json) -> dict[str, float]:
    """Those of `fields` that are one finite number, or text that spells one."""
    numbers = {}
    for key, value in fields.items():
        if isinstance(value, (int, float, str)) and not isinstance(value, bool):
            try:
                numbers[key] = float(value)
            except ValueError:
                continue
    return {key: value for key, value in numbers.items() if np.isfinite(value)}


def _atoms(name: str, task: Json, as_listed: bool) -> Shots:
    """One analog task of Braket or Bloqade."""
    sequences = []
    for shot in _find(task, "measurements", "shot_outputs"):
        status = _find(shot, "shotStatus", "shot_status", "status")
        if status in _GOOD_SHOTS:
            before = _find(shot, "preSequence", "pre_sequence")
            sequences.append([before, _find(shot, "postSequence", "post_sequence")])
        elif status not in _FAILED_SHOTS:
            raise ValueError(
                f"Expected a shot's status such as 'Success' in {name}, not {status!r}."
            )
    whole = [pair for pair in sequences if all(one is not None and len(one) for one in pair)]
    if not whole:
        raise ValueError(f"Expected a shot that succeeded in {name}, but it has none.")
    if len({len(one) for pair in whole for one in pair}) > 1:
        raise ValueError(f"Expected as many sites in every shot of {name}, before and after.")
    both = values_of(name, np.array(whole))
    shots = of_sequences(name, both[:, 0], both[:, 1])
    sites = _find(task, "sites")
    if sites is None:
        return shots
    positions = pd.DataFrame(sites).apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if positions.shape != (both.shape[2], 2) or not np.isfinite(positions).all():
        raise ValueError(f"Expected a position for each of the {both.shape[2]} sites in {name}.")
    shots = replace(shots, parameters=_program(task, positions))
    if as_listed:
        return shots
    order, lattice, periodic = register_of(name, positions, _clusters(task))
    values = shots.values[:, order.ravel()]
    return replace(shots, values=values, copies=len(order), lattice=lattice, periodic=periodic)


def of_sequences(name: str, before: Array, after: Array) -> Shots:
    """Shots from the two images of an array. An atom in both was in its ground state."""
    if before.shape != after.shape:
        raise ValueError(f"Expected sequences of one shape in {name}, before and after.")
    values = np.where(before == 1, after, np.int8(BLANK))
    return Shots(name, values, np.array(2), coding="inverted", qubit_order="cirq")


def _clusters(task: Json) -> Array | None:
    """The atoms of each copy that Bloqade's `parallelize` made."""
    decoder = _find(task, "parallel_decoder")
    if decoder is None:
        return None
    rows = sorted(
        (*site["cluster_index"], site["cluster_location_index"], site["global_location_index"])
        for site in decoder["mapping"]
    )
    return np.array(rows)[:, -1].reshape(len({row[:2] for row in rows}), -1)


def _program(task: Json, positions: Array) -> dict[str, float]:
    """The last detuning and the largest drive in rad/µs, and the time and spacing in µs and µm."""
    drive = next(iter(_find(task, "drivingFields") or []), _find(task, "effective_hamiltonian"))
    if drive is None or len(positions) < 2:
        return {}
    detuning, amplitude = (
        _find(drive, *keys) for keys in (["detuning"], ["amplitude", "rabi_frequency_amplitude"])
    )
    numbers = {
        "detuning": float(_find(detuning, "values")[-1]) * _MICRO,
        "amplitude": max(map(float, _find(amplitude, "values"))) * _MICRO,
        "duration": float(_find(detuning, "times")[-1]) / _MICRO,
        "spacing": spacing(positions) / _MICRO,
    }
    return {key: round(value, 9) for key, value in numbers.items()}


def _braket_circuit(name: str, data: Json) -> Shots:
    """A gate-model task, whose columns are its `measuredQubits`."""
    if data.get("measurements"):
        shots = Shots(name, values_of(name, np.array(data["measurements"], float)))
    else:
        shares = data["measurementProbabilities"]
        counts = np.rint(np.array([*shares.values()]) * data["taskMetadata"]["shots"])
        shots = of_words(name, [*shares]).repeated(counts)
    values = shots.values[:, np.argsort(data["measuredQubits"])]
    inputs = numbers_among(_find(data, "inputs") or {})
    return Shots(name, values, coding="bits", qubit_order="cirq", parameters=inputs)


def _pulser(name: str, data: Json) -> list[Shots]:
    """`Results.to_abstract_repr()`, which has bit strings for each time of the sequence."""
    key = data["tagmap"]["bitstrings"]
    found = []
    for index, (counts, time) in enumerate(zip(data["results"][key], data["times"][key])):
        shots = of_counts(f"{name}[{index}]" if len(data["times"][key]) > 1 else name, counts)
        parameters = {"time": time * data["total_duration"]}
        found.append(replace(shots, coding="bits", qubit_order="cirq", parameters=parameters))
    return found


def qiskit_counts(data: Json) -> list[dict[str, object]] | None:
    """Each circuit's `get_counts()` from `Result.to_dict()`, or `None` for any other JSON."""
    if "backend_name" not in data or not _is_list_of_objects(data.get("results")):
        return None
    return [
        {_registers(key, one["header"]): count for key, count in one["data"]["counts"].items()}
        for one in data["results"]
    ]


def _registers(key: str, header: Json) -> str:
    """The bits of a hexadecimal key, with the earliest register last and after a space."""
    bits = f"{int(key, 0):0{header['memory_slots']}b}"
    sizes = [size for _, size in header.get("creg_sizes") or ()]
    return f"{bits[: -sizes[0]]} {bits[-sizes[0] :]}" if len(sizes) > 1 else bits


def _qiskit(name: str, data: Json, counts: Sequence[Json]) -> list[Shots]:
    found = []
    for index, (result, own) in enumerate(zip(data["results"], counts)):
        shots = of_counts(f"{name}[{index}]" if len(counts) > 1 else name, own)
        parameters = numbers_among(result["header"].get("metadata") or {})
        found.append(replace(shots, coding="bits", qubit_order="qiskit", parameters=parameters))
    return found


def of_counts(name: str, counts: Mapping[str, object]) -> Shots:
    """The shots that a dictionary such as `{"0110": 5}` counts.

    Raises:
        ValueError: If a key is no bit string, or a value no whole number from 0.
    """
    if not counts:
        raise ValueError(f"Expected at least one shot in {name}.")
    if isinstance(next(iter(counts)), tuple):
        counts = {"".join(map(str, bits)): count for bits, count in counts.items()}
    words: Sequence[str] = [*counts]
    if not all(isinstance(word, str) for word in words) or words[0].startswith("0x"):
        raise ValueError(
            f"Expected bit strings as the keys of {name}, but got {words[0]!r}, which does not say "
            "how many qubits there are."
        )
    numbers = pd.to_numeric(pd.Series([*counts.values()]), errors="coerce").to_numpy(float)
    is_bad = ~(np.isfinite(numbers) & (numbers >= 0) & (numbers == np.floor(numbers)))
    if is_bad.any():
        word = words[is_bad.argmax()]
        raise ValueError(
            f"Expected whole, non-negative counts in {name}, but {word!r} has {counts[word]!r}. If "
            "they are probabilities, multiply them by the number of shots."
        )
    shots = of_words(name, words).repeated(numbers)
    # Only Braket writes letters, and it has the first site first.
    return replace(shots, is_counted=shots.coding is None)
