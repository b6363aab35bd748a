"""Finds the Pauli symmetries of a Hamiltonian, and its matrices in each symmetry sector."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import openfermion
import scipy.sparse
from numpy.typing import NDArray

from tfq_qcnn.physics.lanczos import Hamiltonians

MAX_SYMMETRIES = 6


class Pauli(NamedTuple):
    """A Hermitian Pauli string, by the big-endian masks of its X or Y and its Z or Y letters."""

    x: int
    z: int

    def commutes(self, other: "Pauli") -> bool:
        return (self.x & other.z ^ self.z & other.x).bit_count() % 2 == 0

    def times(self, other: "Pauli") -> "Pauli":
        """The product, up to a phase."""
        return Pauli(self.x ^ other.x, self.z ^ other.z)

    def phases(self, basis: NDArray[Any]) -> NDArray[Any]:
        """The factors in `P|b> = factor * |b ^ x>`. They are real unless Y occurs oddly often."""
        unit = (1, 1j, -1, -1j)[(self.x & self.z).bit_count() % 4]
        return unit * (1.0 - 2 * (np.bitwise_count(basis & self.z) & 1))


PauliSum = dict[Pauli, complex]


def pauli_sum(operator: openfermion.QubitOperator, n_qubits: int) -> PauliSum:
    """The operator's strings and their weights."""

    def mask(key: Iterable[tuple[int, str]], letters: str) -> int:
        return sum(1 << (n_qubits - 1 - int(site)) for site, pauli in key if pauli in letters)

    return {
        Pauli(mask(key, "XY"), mask(key, "ZY")): complex(weight)
        for key, weight in operator.terms.items()
        if weight
    }


def symmetries(strings: Iterable[Pauli], n_qubits: int) -> list[Pauli]:
    """Independent strings that commute with all `strings` and with each other, Z-like first."""
    bits = [1 << bit for bit in range(n_qubits)]
    basis = [Pauli(0, bit) for bit in bits] + [Pauli(bit, 0) for bit in bits]

    def commuting_with(string: Pauli) -> list[Pauli]:
        clash = next((one for one in basis if not one.commutes(string)), None)
        if clash is None:
            return basis
        return [one if one.commutes(string) else one.times(clash) for one in basis if one != clash]

    for string in sorted(strings):
        basis = commuting_with(string)
    found: list[Pauli] = []
    while basis and len(found) < MAX_SYMMETRIES:
        found.append(basis.pop(0))
        basis = commuting_with(found[-1])
    return found


def sign_free(
    terms: Sequence[PauliSum], generators: Sequence[Pauli], couplings: NDArray[Any]
) -> NDArray[np.bool_]:
    """The points whose ground state is positive, and so lies in the first sector.

    By Perron and Frobenius, that holds if every entry off the diagonal is negative, and the
    symmetries only permute the basis.
    """
    strings = sorted({string for term in terms for string in term if string.x})
    if any(g.z for g in generators) or any((s.x & s.z).bit_count() % 2 for s in strings):
        return np.zeros(len(couplings), bool)
    weights = [[term.get(string, 0j).real for string in strings] for term in terms]
    totals = np.einsum("pj,js->ps", couplings, weights)
    flips, signs = np.transpose(strings)
    highest = np.where(signs, abs(totals), totals)
    return (np.add.reduceat(highest, np.unique(flips, return_index=True)[1], 1) < 0).all(axis=1)


class Sector:
    """The terms of a Hamiltonian, among the states with given eigenvalues of its symmetries.

    Attributes:
        isometry: The sector's basis vectors, as columns.
    """

    def __init__(
        self, terms: Sequence[PauliSum], eigenvalues: Mapping[Pauli, int], n_qubits: int
    ) -> None:
        rows, self.isometry = _basis(eigenvalues, n_qubits)
        self.dimension = len(rows)
        slots, amplitudes = self.isometry.indices, self.isometry.data / self.isometry.data[rows[0]]

        # All terms share one pattern: in each row, an entry for each set of qubits flipped.
        flips = sorted({0, *(string.x for term in terms for string in term)})
        self._columns = np.stack([slots[rows ^ x] for x in flips], 1).ravel().astype(np.int32)
        places = np.arange(len(rows), dtype=np.int32) * len(flips)
        columns = []
        for term in terms:
            entries: dict[int, Any] = {0: np.zeros(len(rows))}
            for string, weight in term.items():
                factors = string.phases(rows ^ string.x) * amplitudes[rows ^ string.x]
                entries[string.x] = entries.get(string.x, 0) + weight.real * factors
            values = np.stack(list(entries.values()), 1).ravel()
            at = np.stack([places + flips.index(x) for x in entries], 1).ravel()
            parts = (values if values.imag.any() else values.real, at, [0, len(at)])
            columns.append(scipy.sparse.csc_array(parts, (len(self._columns), 1)))
        self._entries = scipy.sparse.hstack(columns, "csc")
        self.dtype = np.result_type(amplitudes, self._entries.dtype)

    def hamiltonians(self, couplings: NDArray[Any]) -> Hamiltonians:
        """The matrices at `couplings [points, terms]`."""
        data = np.ascontiguousarray((self._entries @ couplings.T).T, self.dtype)
        offsets = np.arange(len(couplings), dtype=np.int32)[:, None] * self.dimension
        data = data.reshape(len(couplings), self.dimension, -1)
        return Hamiltonians(data, (self._columns + offsets).ravel())


def _basis(
    eigenvalues: Mapping[Pauli, int], n_qubits: int
) -> tuple[NDArray[Any], scipy.sparse.csr_array]:
    """One basis state from each orbit of the symmetries, and the vectors that they span."""
    states = np.arange(2**n_qubits)
    allowed = np.ones(len(states), bool)
    for generator, value in eigenvalues.items():
        if generator.x:
            allowed &= states & _top_bit(generator.x) == 0
        else:
            allowed &= generator.phases(states) == value
    members = representatives = states[allowed]
    weights: NDArray[Any] = np.ones(len(members))
    for generator, value in eigenvalues.items():
        if generator.x:
            images = value * generator.phases(members) * weights
            weights = np.concatenate([weights, images]) / np.sqrt(2)
            members = np.concatenate([members, members ^ generator.x])
    slots, amplitudes = np.zeros(len(states), np.int32), np.zeros(len(states), weights.dtype)
    slots[members], amplitudes[members] = np.arange(len(members)) % len(representatives), weights
    starts = np.arange(len(states) + 1, dtype=np.int32)
    shape = (len(states), len(representatives))
    return representatives, scipy.sparse.csr_array((amplitudes, slots, starts), shape)


def _top_bit(mask: int) -> int:
    return 1 << mask.bit_length() - 1


def sectors(terms: Sequence[PauliSum], generators: Sequence[Pauli], n_qubits: int) -> list[Sector]:
    """Every sector, beginning with the one in which all symmetries are +1."""
    # In echelon form, each generator that flips qubits has one that no other flips.
    echelon = list(generators)
    for index in range(len(echelon)):
        pivot = echelon[index]
        if pivot.x:
            top = _top_bit(pivot.x)
            echelon = [g.times(pivot) if g != pivot and g.x & top else g for g in echelon]
    choices = itertools.product((1, -1), repeat=len(echelon))
    return [Sector(terms, dict(zip(echelon, values)), n_qubits) for values in choices]
