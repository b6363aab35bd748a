"""Where a pattern stands: along a chain, on the bonds of a lattice, or between all pairs."""

import itertools
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from tfq_qcnn.options import Count, Options, one_of

Places = dict[tuple[int, ...], float]
"""A weight for each tuple of sites."""
Lattice = (
    Annotated[str, one_of("lattice", ["ladder", "square"])]
    | Annotated[list[Count], Field(min_length=2, max_length=2)]
)


class Pattern(Options):
    """A pattern with its own places."""

    pattern: str
    """Such as `"XX + YY"`, or `"NN"` for number operators."""
    bonds: (
        Annotated[str, one_of("bonds", ["even", "odd", "rungs", "legs"])] | list[list[int]] | None
    ) = None
    """Those that begin on an even or an odd site, those within or between a lattice's rows, or a
    list."""
    power: Annotated[float, Field(ge=0)] | None = None
    """Joins every pair of sites, with the weight `1 / distance**power`."""
    range: PositiveFloat | None = None
    """The longest such distance."""
    disorder: Literal["uniform", "normal"] | None = None
    """Weighs each place at random, from -1 to 1 or with a standard deviation of 1."""


class Geometry(NamedTuple):
    """The sites, numbered row by row on a lattice. A ladder's rows are its rungs."""

    n_qubits: int
    periodic: bool = False
    bonds: Sequence[Sequence[int]] | None = None
    lattice: str | Sequence[int] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns. A chain is one column."""
        named: dict[Any, Any] = {None: (self.n_qubits, 1), "ladder": (self.n_qubits // 2, 2)}
        named["square"] = (math.isqrt(self.n_qubits),) * 2
        rows, columns = (
            self.lattice if isinstance(self.lattice, (list, tuple)) else named[self.lattice]
        )
        if rows * columns != self.n_qubits:
            raise ValueError(
                f"Expected a number of qubits that fills the lattice {self.lattice!r}."
            )
        return rows, columns

    def places(self, length: int, term: Pattern) -> Places:
        """Where a pattern of so many letters stands."""
        if self.bonds is not None and (self.periodic or self.lattice):
            raise ValueError("Expected either periodic or bonds, and no lattice beside bonds.")
        if length > self.n_qubits:
            raise ValueError(
                f"Expected at least {length} qubits for a pattern of {length} letters, "
                f"but got {self.n_qubits}."
            )
        if term.power is not None or term.range is not None:
            if term.power is None or length != 2 or term.bonds is not None:
                raise ValueError(
                    "Expected a power with two letters and no bonds, beside any range."
                )
            return self._pairs(term.power, term.range or math.inf)
        listed = term.bonds if isinstance(term.bonds, list) else self.bonds if length > 1 else None
        if term.bonds in ("rungs", "legs") and not self.lattice:
            raise ValueError(f"Expected a lattice for the bonds {term.bonds!r}.")
        found: Places = {}
        for sites in self._lines(length, term.bonds) if listed is None else map(tuple, listed):
            if term.bonds not in ("even", "odd") or sites[0] % 2 == (term.bonds == "odd"):
                found[sites] = found.get(sites, 0) + 1
        return found

    def _lines(self, length: int, which: object) -> list[tuple[int, ...]]:
        """Runs of neighbours. On a lattice, a side of two has no second bond round the back."""
        sites = np.arange(self.n_qubits).reshape(self.shape)
        lines = [*sites.T] * (which != "rungs") + [*sites] * (which != "legs" and length > 1)
        return [
            tuple(line.take(range(start, start + length), mode="wrap").tolist())
            for line in lines
            for wraps in [self.periodic and len(line) >= max(length, 3 if self.lattice else 0)]
            for start in range(len(line) if wraps else len(line) - length + 1)
        ]

    def _pairs(self, power: float, reach: float) -> Places:
        found: Places = {}
        shape = self.shape
        for a, b in itertools.combinations(range(self.n_qubits), 2):
            steps = [abs(i - j) for i, j in zip(divmod(a, shape[1]), divmod(b, shape[1]))]
            around = [min(step, side - step) for step, side in zip(steps, shape)]
            distance = math.hypot(*around if self.periodic else steps)
            if distance <= reach:
                found[(b, a) if self.periodic and around[0] < steps[0] else (a, b)] = (
                    distance**-power
                )
        return found
