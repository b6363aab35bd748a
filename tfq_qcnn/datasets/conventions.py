"""What measured values mean: from `Shots` as they were saved to `Record`s, with nothing guessed."""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from tfq_qcnn.checks import Array, refuse_rows
from tfq_qcnn.datasets.states import QUBIT_ORDERS
from tfq_qcnn.io.shots import BLANK, EMPTY, INVALID, Shots, translated
from tfq_qcnn.options import Count, Options, one_of
from tfq_qcnn.states.records import LOST, Record

_BITS_OF = {
    "bits": {0: 0, 1: 1, -1: LOST},
    "inverted": {0: 1, 1: 0, -1: LOST},
    "spins": {1: 0, -1: 1, 0: LOST},
}
CODINGS_WITH_BASES = tuple(map("".join, itertools.permutations("XYZ")))
CODINGS = (*_BITS_OF, *CODINGS_WITH_BASES)

# No experiment loses more than this share of its qubits, so a commoner value is an outcome.
_MOST_LOST = 0.2
# Among only 1s, a -1 that is rarer than this is the documented mark of a lost atom.
_FEW_LOST = 0.01
# The values of a large record are counted in so many of its shots.
_SHOTS_COUNTED = 10_000


def _as_rates(given: ArrayLike | None) -> list[list[float]] | None:
    if given is None:
        return None
    rates = np.asarray(given, float)
    if rates.ndim == 1 and len(rates) > 2:
        rates = np.c_[rates, rates]
    if rates.shape not in ((), (1,), (2,)) and rates.shape[1:] != (2,):
        raise ValueError("Expected one chance, a pair, or a pair for each qubit.")
    rates = rates if rates.ndim == 2 else np.broadcast_to(rates, (1, 2))
    if not ((rates >= 0).all() and (rates.sum(axis=1) < 1).all()):
        raise ValueError("Expected chances from 0, of which a pair adds up to less than 1.")
    return rates.tolist()


class Conventions(Options):
    """What measurements mean, where their form does not tell."""

    coding: Annotated[str, one_of("coding", CODINGS)] | None = None
    """`"bits"`: 0 is the outcome +1 or the ground state, 1 is -1 or the Rydberg state, and -1 is
    missing. That is the default for 0s and 1s. `"inverted"`: 1 is the ground state, as in Braket's
    `post_sequence` and Bloqade's `bitstrings()`. `"spins"`: +1 and -1, and 0 is missing. For the
    digits 0 to 5, the bases of their three pairs, such as `"XYZ"` for X+, X-, Y+, Y-, Z+, Z-."""
    qubit_order: Annotated[str, one_of("qubit_order", QUBIT_ORDERS)] | None = None
    """`"cirq"` if the first qubit comes first, as in Pulser, Braket and PennyLane, or `"qiskit"` if
    it comes last. Counts need it. Anything else is by default read as it is written."""
    readout_error: Annotated[list[list[float]] | None, BeforeValidator(_as_rates)] = None
    """The chance that a qubit is misread, which is corrected for. A pair has the chances for the
    outcome +1 (ground) and for -1 (Rydberg), whatever the coding. `(qubits, 2)` has every pair."""
    copies: Count | None = None
    """How many copies of the system each shot holds, one after the other."""
    postselect: bool = False
    """Whether to drop each shot of a copy in which any qubit is missing. By default, only the Pauli
    strings that touch such a qubit are left out."""
    as_listed: bool = False
    """Takes the sites in the order given, whatever the atoms' positions in a file, and an array
    that looks like pictures as records of chains."""
    parameters: list[str] | None = None
    """Which of the numbers in the files, or of the columns of `couplings`, are the couplings. By
    default, all that differ between records."""


def records_from(
    found: Sequence[Shots], conventions: Conventions, *, in_file: bool
) -> list[Record]:
    """The records that these shots mean.

    Args:
        found: Shots with their bases, unless their values are the digits 0 to 5.
        conventions: What the user has said.
        in_file: Whether they come from files, and not from an argument that is called `bits`.

    Raises:
        ValueError: If a convention is neither told nor given, or is given against a file's own.
    """
    plain = beside_bases = conventions.coding or ""
    if conventions.coding is None:
        untold = [shots for shots in found if shots.coding is None and shots.values.size]
        plain = _coding_of([one for one in untold if not one.may_be_signed], in_file)
        beside_bases = _coding_beside_bases([one for one in untold if one.may_be_signed])
        _check_empty_sites(found)
    return [
        _record(one, one.coding or (beside_bases if one.may_be_signed else plain), conventions)
        for one in found
    ]


def _shares(shots: Shots) -> dict[int, float]:
    """The share of each value that occurs."""
    some = shots.values[:: math.ceil(len(shots.values) / _SHOTS_COUNTED)]
    counts = np.bincount((some - EMPTY).ravel())
    return {int(at) + EMPTY: counts[at] / some.size for at in np.flatnonzero(counts)}


def _coding_of(found: Sequence[Shots], in_file: bool) -> str:
    """The one coding that fits all these records. One of them alone may be fully polarised."""
    shares = {shots.name: _shares(shots) for shots in found}
    values = {value for own in shares.values() for value in own}
    if max(values, default=0) > 1:
        shots = next(shots for shots in found if max(shares[shots.name]) > 1)
        row = (shots.values > 1).any(axis=1).argmax()
        raise ValueError(
            f"Expected bits of 0 and 1, but shot {row} of {shots.name} has a "
            f"{shots.values[row].max()}. If the digits 0 to 5 stand for a basis and an outcome, "
            "name the bases of their pairs: coding='XYZ' for X+, X-, Y+, Y-, Z+, Z-, or "
            "coding='ZXY' for |0>, |1>, |+>, |->, |+i>, |-i>."
        )
    if -1 not in values:
        return "bits"
    name = max(shares, key=lambda name: shares[name].get(-1, 0))
    most = shares[name][-1]
    if 0 in values and most <= _MOST_LOST:
        return "bits"
    if 0 not in values and in_file and (most > _MOST_LOST or BLANK in values):
        return "spins"
    if 0 not in values and not in_file and most <= _FEW_LOST and BLANK not in values:
        warnings.warn(
            "These bits are all 1, but for a few -1, which are taken as missing. If they are "
            "eigenvalues, pass coding='spins'.",
            RuntimeWarning,
            stacklevel=6,
        )
        return "bits"
    raise ValueError(
        f"Expected bits 0 and 1 in {name}, with -1 for a missing one, but {most:.1%} are -1"
        f"{'' if 0 in values else ', and none is 0'}. If they are eigenvalues, pass "
        "coding='spins'. If they are missing, pass coding='bits'."
    )


def _coding_beside_bases(found: Sequence[Shots]) -> str:
    """Lines such as `Z 1 X -1` have eigenvalues, unless 0 is too common to mean a missing qubit."""
    shares = [*map(_shares, found)]
    if any(-1 in own for own in shares) or not any(0 in own for own in shares):
        return "spins"
    if max(own.get(0, 0) for own in shares) > _MOST_LOST:
        return "bits"
    raise ValueError(
        f"Expected 1 and -1 beside the bases in {found[0].name}, but got 1 and a few 0. If 0 is a "
        "missing qubit, pass coding='spins'. If it is the outcome +1, pass coding='bits'."
    )


def _check_empty_sites(found: Sequence[Shots]) -> None:
    """Refuses what looks like missing qubits in one convention, and like outcomes in another."""
    lettered = [_shares(shots) for shots in found if shots.coding == "bits" and shots.values.size]
    if any(EMPTY in own for own in lettered) and not any(1 in own for own in lettered):
        raise ValueError(
            f"Expected g, r and e for an empty site in {found[0].name}, but there is no r. If e is "
            "the excited state, write it as 1. If it is an empty site, pass coding='bits'."
        )


def _record(shots: Shots, coding: str, conventions: Conventions) -> Record:
    name = shots.name
    if not shots.values.size:
        raise ValueError(f"Expected at least one shot of one qubit in {name}.")
    for option in ("coding", "qubit_order"):
        own, given = getattr(shots, option), getattr(conventions, option)
        if own and given and own != given:
            raise ValueError(f"Expected no {option}={given!r} for {name}, whose own is {own!r}.")
    order = shots.qubit_order or conventions.qubit_order
    if shots.is_counted and order is None:
        raise ValueError(
            f"Expected the order of the bits in {name}, which counts cannot tell: "
            "qubit_order='qiskit' if the first qubit comes last, as in its get_counts(), or "
            "qubit_order='cirq' if it comes first, as in Pulser, Braket and PennyLane."
        )
    outcomes = _outcomes(shots, coding)
    if order == "qiskit":
        outcomes = np.ascontiguousarray(outcomes[:, ::-1])
    copies = _copies(shots, conventions.copies)
    if conventions.postselect:
        by_copy = outcomes.reshape(len(outcomes), copies, -1)
        is_spoilt = (by_copy == LOST).any(axis=2)
        by_copy[is_spoilt] = LOST
        outcomes = outcomes[~is_spoilt.all(axis=1)]
    if outcomes.min(initial=LOST) == LOST:
        advice = " Every shot lacks one, so leave postselect off." if conventions.postselect else ""
        raise ValueError(f"Expected a qubit that was read in {name}, but all are missing.{advice}")
    rates = _readout_error(shots, conventions, outcomes.shape[1] // copies)
    return Record(outcomes, rates, copies, shots.lattice)


def _outcomes(shots: Shots, coding: str) -> Array:
    """`Record.outcomes`, in the order of the values."""
    meanings = _BITS_OF.get(coding)
    if meanings is None:
        meanings = {at: 2 * "XYZ".index(coding[at // 2]) + at % 2 for at in range(6)} | {-1: LOST}
    # Negative values count from the end of the table.
    table = np.full(256, INVALID, np.int8)
    table[[*meanings, BLANK, EMPTY]] = [*meanings.values(), LOST, LOST]
    outcomes = translated(table, shots.values)
    if coding in _BITS_OF:
        if shots.bases is None:
            raise ValueError(f"Expected the bases of {shots.name}. Pass recipes, such as 'Z'.")
        is_lost = outcomes == LOST
        outcomes += 2 * shots.bases.astype(np.int8, copy=False)
        outcomes[is_lost] = LOST
    elif shots.bases is not None:
        raise ValueError(f"Expected no bases for {shots.name}, whose digits 0 to 5 tell them.")
    if outcomes.min() < 0:
        refuse_rows(
            (outcomes < 0).any(axis=1),
            f"Expected values of the coding {coding!r}, and the bases X, Y and Z or 0 to 2, but "
            f"shot {{}} of {shots.name} has others.",
        )
    return outcomes


def _copies(shots: Shots, given: int | None) -> int:
    if given and shots.copies not in (1, given):
        raise ValueError(f"Expected {given} copies in {shots.name}, but it has {shots.copies}.")
    copies, width = given or shots.copies, shots.values.shape[1]
    if width % copies or (shots.lattice and copies * math.prod(shots.lattice) != width):
        system = f" of the lattice {shots.lattice}" if shots.lattice else ""
        raise ValueError(
            f"Expected {copies} whole copy(s){system} in each shot of {shots.name}, but got "
            f"{width} sites."
        )
    return copies


def _readout_error(shots: Shots, conventions: Conventions, n_qubits: int) -> Array | None:
    rates = conventions.readout_error or _as_rates(shots.readout_error)
    if rates is None or not np.any(rates):
        return None
    if len(rates) not in (1, n_qubits):
        raise ValueError(
            f"Expected a readout error for each of the {n_qubits} qubits of {shots.name}, but got "
            f"{len(rates)}."
        )
    return np.array(rates)
