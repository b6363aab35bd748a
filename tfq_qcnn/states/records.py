"""A record: the single shots of one state, each qubit measured in X, Y or Z."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfq_qcnn.checks import Array
from tfq_qcnn.pauli import EIGENBASES, from_expectations, on_each_site
from tfq_qcnn.states.windowing import Windowing

LOST = 6
"""The outcome of a qubit that was not read, such as a lost atom."""

SIGNS = np.vstack([np.ones(7), np.kron(np.eye(3, 4), [1, -1])[:, :7]])
"""`[letter, outcome]`: the eigenvalue of I, X, Y or Z that an outcome shows, or else 0."""

WIDEST = 8
"""The most qubits of a window in several bases, whose histogram has up to `7**8` entries."""

# So many outcomes at a time, or values in double precision, stay in the processor's cache.
_OUTCOMES_AT_ONCE, _VALUES_AT_ONCE = 2**18, 2**15
# So many shots give a variance to 3%.
_SHOTS_FOR_A_VARIANCE = 2000
# A string that random bases would have met this often is not missing by chance: e^-25 is 1e-11.
_SURELY_MET = 25


class Sums(NamedTuple):
    """The measured values of some Pauli strings, added up. Their ratio is each string's mean.

    Attributes:
        values: `(groups of shots, strings)`: the sum of the values, corrected for readout error.
        times: The number of values in each sum.
    """

    values: Array
    times: Array


@dataclass(frozen=True, eq=False)
class Record:
    """The measurements of one state.

    Attributes:
        outcomes: `(shots, copies * qubits)`, of type `int8`. 0 to 5 stand for X+, X-, Y+, Y-, Z+
            and Z-, and `LOST` for no result.
        readout_error: The chances of misreading the outcome +1 and the outcome -1, as `(1, 2)` for
            all qubits or `(qubits, 2)` for each. Every estimate is corrected for them.
        copies: How many copies of the system one shot holds, one after the other. They share that
            shot's fluctuations, so variances are still taken over whole shots.
        lattice: The `(rows, columns)` of one copy, unless it is a chain.
    """

    outcomes: Array
    readout_error: Array | None = None
    copies: int = 1
    lattice: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.lattice:  # JSON stores a pair as a list.
            vars(self)["lattice"] = tuple(self.lattice)

    @property
    def n_qubits(self) -> int:
        """The qubits of one copy."""
        return self.outcomes.shape[1] // self.copies

    @functools.cached_property
    def alphabet(self) -> Array:
        """Both outcomes of each basis that occurs, and `LOST` if that does."""
        bases = self.outcomes >> 1
        occurring = [basis for basis in range(4) if (bases == basis).any()]
        return np.array([outcome for outcome in range(LOST + 1) if outcome >> 1 in occurring])

    @property
    def letters(self) -> Array:
        """0 for the identity, and 1, 2 or 3 for each of X, Y and Z that was measured."""
        return np.r_[0, self.alphabet[self.alphabet != LOST][::2] // 2 + 1]

    @property
    def basis(self) -> str | None:
        """The basis of all its measurements, if that is one."""
        return list(EIGENBASES)[self.letters[1] - 1] if len(self.letters) == 2 else None

    @property
    def mean_readout_error(self) -> Array:
        """`(2,)`: the chances of misreading +1 and -1, averaged over the qubits."""
        return np.zeros(2) if self.readout_error is None else self.readout_error.mean(axis=0)

    def sites(self, windowing: Windowing) -> Array:
        """The columns `(windows, size)` of each window, in every copy.

        Raises:
            ValueError: If the windows do not fit, or run along a chain where this is a lattice.
        """
        if self.lattice and not windowing.patch:
            raise ValueError(
                f"Expected a window of (rows, columns) on the lattice {self.lattice}, but got "
                f"{windowing.size} qubits in a row. A model of chains cannot read a lattice."
            )
        if self.lattice and self.lattice != windowing.lattice:
            windowing = windowing.model_copy(update={"lattice": self.lattice})
        firsts = self.n_qubits * np.arange(self.copies)
        return np.add.outer(firsts, windowing.sites(self.n_qubits)).reshape(-1, windowing.size)

    def some_shots(self, most: int) -> Array:
        """At most so many rows of `outcomes`, evenly spaced, since the shots may be sorted."""
        return self.outcomes[:: math.ceil(len(self.outcomes) / most)]

    def histogram(self, sites: Array, groups: Array | None = None) -> Array:
        """How often each word of the `alphabet` came on `sites` `(windows, size)`.

        Args:
            sites: The columns of each window.
            groups: `(shots,)`: the number, from 0, of each shot's group. By default there is one.

        Returns:
            Counts `(groups, len(alphabet) ** size)`, with the first site as the leading digit.
        """
        base, n_words = len(self.alphabet), len(self.alphabet) ** sites.shape[1]
        digit_of = np.searchsorted(self.alphabet, np.arange(LOST + 1)).astype(np.int32)
        counts = np.zeros(n_words * (1 if groups is None else groups.max() + 1))
        read, places = np.unique(sites, return_inverse=True)
        step = max(max(_OUTCOMES_AT_ONCE, len(counts)) // len(read), 1)
        for first in range(0, len(self.outcomes), step):
            rows = slice(first, first + step)
            digits = digit_of.take(self.outcomes[rows].T[read])
            words = np.zeros((len(sites), digits.shape[1]), np.int32)
            if groups is not None:
                words += groups[rows]
            for column in places.reshape(sites.shape).T:
                words *= base
                words += digits[column]
            counts += np.bincount(words.ravel(), minlength=len(counts))
        return counts.reshape(-1, n_words)

    @functools.cached_property
    def _values(self) -> Array:
        return SIGNS[None] if self.readout_error is None else corrected_signs(self.readout_error)

    def sums(self, sites: Array, groups: Array | None = None) -> Sums:
        """The sums of all strings of its `letters` on `sites`, for the `groups` of `histogram`."""
        values = self._values[:, self.letters][:, :, self.alphabet]
        is_read = abs(SIGNS[self.letters][:, self.alphabet])
        if len(values) == 1:
            counts = self.histogram(sites, groups)
            tables = (values[0], is_read)
            return Sums(*(on_each_site(table, counts, sites.shape[1]) for table in tables))
        totals, counts = [], np.zeros(1)
        for window in sites:
            own = self.histogram(window[None], groups)
            counts = counts + own
            for qubit in window % self.n_qubits:
                own = own.reshape(len(own), len(self.alphabet), -1).mT @ values[qubit].T
            totals.append(own.reshape(len(own), -1))
        return Sums(np.sum(totals, axis=0), on_each_site(is_read, counts, sites.shape[1]))

    def strings(self, size: int) -> Array:
        """Where the strings of `sums` stand among all `4**size` Pauli strings."""
        places = np.zeros(1, int)
        for _ in range(size):
            places = np.add.outer(4 * places, self.letters).ravel()
        return places

    def sums_by_shot(self, sites: Array, letters: Array) -> Sums:
        """The sums `(shots,)` of one string, of the `letters` `(size,)` on each of `sites`."""
        sites, letters = sites[:, letters > 0], letters[letters > 0]
        step, parts = max(_VALUES_AT_ONCE // len(sites), 1), []
        for first in range(0, len(self.outcomes), step):
            outcomes = self.outcomes[first : first + step]
            product = np.ones((len(outcomes), len(sites)))
            for columns, letter in zip(sites.T, letters):
                # One index into a flat table is several times as fast as three.
                rows = (columns % len(self._values) * len(SIGNS) + letter) * (LOST + 1)
                product *= self._values.take(rows + outcomes.take(columns, axis=1))
            parts.append([product.sum(axis=1), np.count_nonzero(product, axis=1)])
        return Sums(*np.concatenate(parts, axis=1))

    def estimate(self, windowing: Windowing) -> Array:
        """The window, in which each Pauli string is its mean over the places that measured it.

        That is unbiased whatever the bases, and so need not be a positive matrix. A string that was
        never measured is 0.

        Raises:
            ValueError: If the window is too wide, or does not fit.
        """
        if windowing.size > WIDEST and not self.basis:
            raise ValueError(
                f"Expected a window of at most {WIDEST} spins that are measured in several bases, "
                f"but got {windowing.size}."
            )
        sums, strings = self.sums(self.sites(windowing)), self.strings(windowing.size)
        self._times[_cut(windowing)] = sums.times[0]
        means = np.zeros((1, 4**windowing.size))
        means[:, strings] = sums.values / sums.times.clip(1)
        return from_expectations(means)[0]

    def times(self, windowing: Windowing) -> Array:
        """How often each of the window's `4**size` Pauli strings was measured."""
        if _cut(windowing) not in self._times:
            self.estimate(windowing)
        times = np.zeros(4**windowing.size)
        times[self.strings(windowing.size)] = self._times[_cut(windowing)]
        return times

    @functools.cached_property
    def _times(self) -> dict[tuple[object, ...], Array]:
        return {}

    def windows_a_shot(self, sites: Array) -> float:
        """About how many independent measurements one shot gives of windows on `sites`.

        Windows that overlap do not count apart, and nor do those that move together, as all
        windows in one shot of a ferromagnet do.
        """
        some = self.some_shots(_SHOTS_FOR_A_VARIANCE)[:, sites[:, 0]]
        read = self.alphabet[self.alphabet != LOST]
        counts = np.stack([np.count_nonzero(some == outcome, axis=1) for outcome in read], 1)
        overlap = sites.size / len(np.unique(sites))
        effects = [design_effects(basis).max() for basis in np.split(counts, len(read) // 2, 1)]
        return max(len(sites) / max(overlap, *effects), 1)

    def independent_windows(self, windowing: Windowing) -> float:
        """About how many independent windows all shots give. A missing qubit gives none."""
        share_read = np.mean(self.some_shots(_SHOTS_FOR_A_VARIANCE) != LOST)
        return max(share_read * len(self.outcomes) * self.windows_a_shot(self.sites(windowing)), 1)


def _cut(windowing: Windowing) -> tuple[object, ...]:
    """Only what says where the windows lie."""
    return tuple(value for name, value in windowing if name not in ("basis", "length"))


def design_effects(counts: Array) -> Array:
    """Kish's design effect for each outcome of `counts` `(shots, outcomes)`.

    That is the variance of its frequency, taken over shots, divided by what it would be if every
    count were a shot of its own.
    """
    total = counts.sum()
    if len(counts) < 2 or not total:
        return np.ones(counts.shape[1])
    frequencies = counts.sum(axis=0) / total
    squares = ((counts - counts.sum(axis=1, keepdims=True) * frequencies) ** 2).sum(axis=0)
    independent = total * frequencies * (1 - frequencies) * (1 - 1 / len(counts))
    return np.divide(squares, independent, out=np.ones_like(squares), where=independent > 0)


def never_asked(times: Array) -> Array:
    """A mask of the Pauli strings that a record lacks by its design, and not for want of shots.

    Args:
        times: `(4**size,)`: how often each string was measured, as `Record.times` gives it.
    """
    size = len(times).bit_length() // 2
    return (times == 0) & (times[0] * _shares_of_random_bases(size) >= _SURELY_MET)


@functools.cache
def _shares_of_random_bases(size: int) -> Array:
    """The chance that uniformly random bases measure each Pauli string."""
    return functools.reduce(np.kron, [[1, 1 / 3, 1 / 3, 1 / 3]] * size, np.ones(1))


def corrected_signs(readout_errors: Array) -> Array:
    """`SIGNS` for each pair of `readout_errors`, changed so that misreading leaves every mean.

    That is the inverse of each qubit's confusion matrix.
    """
    plus, minus = readout_errors.T[:, :, None, None]
    values = (SIGNS + (plus - minus) * abs(SIGNS)) / (1 - plus - minus)
    values[:, 0] = 1
    return values


def misread(probabilities: Array, readout_error: Array) -> Array:
    """Probabilities `(..., 2**n)` of bits, after each is flipped with the chances for 0 and 1."""
    zero, one = readout_error
    confusion = np.array([[1 - zero, one], [zero, 1 - one]])
    rows = probabilities.reshape(-1, probabilities.shape[-1])
    n_bits = rows.shape[1].bit_length() - 1
    return on_each_site(confusion, rows, n_bits).reshape(probabilities.shape)
