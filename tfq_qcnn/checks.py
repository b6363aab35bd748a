"""The checks on users' arrays and sizes, and the wording of their errors."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def shape_error(name: str, expected: str, got: Sequence[int | None], advice: str) -> ValueError:
    """Words every shape error: what was expected, what came, and what to do."""
    shape = str(tuple(got)).replace("None", "batch")
    return ValueError(f"Expected {name} of shape {expected}, but got {shape}. {advice}")


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    """Refuses anything but a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(
            f"Expected {name} to be a whole number of at least {minimum}, but got {value!r}."
        )


def suggestion(word: Any, choices: Collection[str]) -> str:
    """Names the valid choice nearest to a mistyped one, or else all of them."""
    nearest = get_close_matches(str(word).lower(), choices, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {', '.join(map(repr, choices))}."


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Refuses a value that is not among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Unknown {name} {value!r}. {suggestion(value, choices)}")


def memory_limit() -> int:
    """The bytes that this machine has, or that its container allows."""
    # This import takes most of a second, which small jobs are spared.
    from distributed.system import MEMORY_LIMIT

    return MEMORY_LIMIT


def check_memory(what: str, n_bytes: int, advice: str) -> None:
    """Refuses work that needs more memory than there is."""
    if n_bytes > 2**28 and n_bytes > memory_limit():
        needed = f"{n_bytes / 2**30:,.1f} GiB" if n_bytes < 2**60 else "more than an exbibyte"
        raise ValueError(
            f"{what} needs {needed} of memory, but this machine has "
            f"{memory_limit() / 2**30:.1f} GiB. {advice}"
        )


def refuse_rows(bad: Array, message: str) -> None:
    """Raises `message`, with the first row that is `bad` in place of its `{}`, if one is."""
    if bad.any():
        raise ValueError(message.replace("{}", str(np.argmax(bad)), 1))


def check_state_shape(shape: Sequence[int | None], n_qubits: int) -> None:
    """Refuses any shape but `(batch, 2**n_qubits)`."""
    if len(shape) != 2 or shape[1] not in (None, 2**n_qubits):
        expected = f"(batch, {2**n_qubits}) for {n_qubits} qubits"
        raise shape_error("states", expected, shape, "Pass one state a row.")


def check_states(states: ArrayLike, n_qubits: int | None = None) -> NDArray[Any]:
    """Returns `states`, of shape `(batch, 2**n_qubits)`, unless one is zero or not finite."""
    array = np.asarray(states)
    if array.dtype.kind not in "biufc":
        raise ValueError(f"Expected real or complex amplitudes, but got {array.dtype} values.")
    if n_qubits is None:
        width = array.shape[-1] if array.ndim else 0
        n_qubits = max(1, (width - 1).bit_length())
    check_state_shape(array.shape, n_qubits)
    # One product clears all rows of ordinary size, which is several times faster than two scans.
    with np.errstate(all="ignore"):
        norms = np.vecdot(array, array).real
    for row in np.flatnonzero(~((norms > 0) & np.isfinite(norms))):
        if not np.isfinite(array[row]).all():
            raise ValueError(
                f"Expected finite amplitudes, but state {row} holds NaN or infinity. "
                "Mend or remove that row."
            )
        if not array[row].any():
            raise ValueError(
                f"Expected states that can be normalised, but state {row} is all zero. "
                "Mend or remove that row."
            )
    return array


def check_features(features: ArrayLike, n_features: int | None) -> NDArray[Any]:
    """Returns `features`, of shape `(batch, n_features)`, if all are finite and real."""
    array = np.asarray(features)
    if array.ndim != 2 or array.shape[1] != n_features:
        raise shape_error(
            "features", f"(batch, {n_features})", array.shape, "Pass one example a row."
        )
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Expected real features, but got {array.dtype} values.")
    for row in np.flatnonzero(~np.isfinite(array).all(axis=1)):
        raise ValueError(f"Expected finite features, but row {row} holds NaN or infinity.")
    return array
