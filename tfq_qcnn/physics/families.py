"""Families of Hamiltonians, and the built-in ones with their reference phase diagrams."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import make_interp_spline

from tfq_qcnn.checks import check_choice
from tfq_qcnn.physics.infinite import SAMPLE
from tfq_qcnn.physics.terms import Term, read_term

Array = NDArray[Any]


@dataclass(frozen=True)
class Family:
    """`H = sum(coupling * term)`, at any size.

    Attributes:
        terms: Each coupling's name and its term: a pattern for `pauli_term`, or an operator.
        periodic: Whether patterns wrap round the ends of the chain.
        bonds: The sites for patterns of two or more letters, in place of the chain.
        name: The key in `FAMILIES`, for a built-in family.
        phases: The names of the phases, if they are known.
        reference: From one array for each coupling, the index of the phase in the infinite chain.

    >>> ladder = Family({"J": "XX + YY + ZZ"}, bonds=[(0, 1), (2, 3), (0, 2), (1, 3)])
    >>> len(ladder.operators(n_qubits=4)[0].terms)
    12
    """

    terms: Mapping[str, Term]
    periodic: bool = False
    bonds: Sequence[Sequence[int]] | None = None
    name: str | None = None
    phases: tuple[str, ...] = ()
    reference: Callable[..., Array] | None = None

    def operators(self, n_qubits: Any) -> list[Term]:
        """The terms on `n_qubits` sites, or on an `"infinite"` chain, for `ground_states`."""
        if n_qubits == "infinite":
            return replace(self, periodic=False).operators(SAMPLE)
        return [
            read_term(term, n_qubits, periodic=self.periodic, bonds=self.bonds)
            if isinstance(term, str)
            else term
            for term in self.terms.values()
        ]

    def phase(self, couplings: ArrayLike) -> Array:
        """The reference phase at `couplings` of shape `(..., terms)`, or -1 where none is known."""
        columns = np.moveaxis(np.asarray(couplings, float), -1, 0)
        if self.reference is None or self._has_foreign_reference:
            return np.full(columns.shape[1:], -1)
        with np.errstate(all="ignore"):
            return self.reference(*columns).astype(int)

    @property
    def _has_foreign_reference(self) -> bool:
        """A built-in reference says nothing about other terms or other bonds."""
        return any(
            self.reference is known.reference
            and ([*self.terms.values()] != [*known.terms.values()] or self.bonds is not None)
            for known in FAMILIES.values()
        )

    def stored(self) -> dict[str, Any]:
        """Plain data for `restored`. Operators are left out, and so is a reference of your own."""
        terms = {name: term if isinstance(term, str) else None for name, term in self.terms.items()}
        bonds = None if self.bonds is None else [list(map(int, bond)) for bond in self.bonds]
        return {"name": self.name, "terms": terms, "periodic": self.periodic, "bonds": bonds}

    @staticmethod
    def restored(stored: Mapping[str, Any]) -> "Family":
        """The inverse of `stored`."""
        base = FAMILIES.get(stored["name"], Family({}, name=stored["name"]))
        # Format 1 ignored `periodic` beside `bonds`.
        periodic = stored["periodic"] and stored["bonds"] is None
        return replace(base, terms=stored["terms"], periodic=periodic, bonds=stored["bonds"])


# Infinite-DMRG boundaries of Cong, Choi and Lukin (arXiv:1810.03787, Fig. 4), as tabulated in the
# repository Jaybsoni/Quantum-Convolutional-Neural-Networks. The first row is exact, by duality.
_CLUSTER_XX = np.array(
    [  # g_x, lower g_xx, upper g_xx
        [0.0, -1.0, 1.0],
        [0.1, -1.004, 0.8439],
        [0.2556, -1.0009, 0.6636],
        [0.4111, -1.024, 0.5033],
        [0.5667, -1.049, 0.3631],
        [0.7222, -1.079, 0.2229],
        [0.8778, -1.109, 0.09766],
        [1.0333, -1.154, -0.02755],
        [1.1889, -1.225, -0.1377],
        [1.3444, -1.285, -0.2479],
        [1.5, -1.35, -0.3531],
    ]
)


def _cluster_xx(g_zxz: Array, g_x: Array, g_xx: Array) -> Array:
    field, ising = abs(g_x / g_zxz), g_xx / abs(g_zxz)
    bounds = make_interp_spline(_CLUSTER_XX[:, 0], _CLUSTER_XX[:, 1:], k=1)(field)
    inside = (bounds[..., 0] < ising) & (ising < bounds[..., 1])
    return np.where(field <= 1.6 + 1e-9, ~inside, -1)


def _cluster_zz(g_zxz: Array, g_x: Array, g_zz: Array) -> Array:
    phase = np.where(abs(g_zz) > g_zxz + g_x, 1, np.where(g_x > g_zxz, 0, 2))
    return np.where((g_zxz >= 0) & (g_x >= 0), phase, -1)


def _ising(j: Array, h: Array) -> Array:
    return abs(h) > abs(j)


def _xxz(j: Array, delta: Array, h: Array) -> Array:
    anisotropy, field = delta / abs(j), abs(h / j)
    # The Bethe-ansatz gap of the Néel phase, in the form whose sum converges fastest near 1.
    rapidity = np.arccosh(np.maximum(anisotropy, 1))
    series = sum(1 / np.cosh((2 * n + 1) * np.pi**2 / (2 * rapidity)) for n in range(40))
    gap = 4 * np.pi * np.sinh(rapidity) / rapidity * series
    is_neel = (anisotropy > 1) & (field <= gap)
    phase = np.where(field > 2 * (1 + anisotropy), 0, np.where(is_neel, 2, 1))
    return np.where(j != 0, phase, -1)


def _annni(j: Array, kappa: Array, h: Array) -> Array:
    k, field = kappa / j, abs(h / j)
    # The usual form of the Ising line is 0/0 at k = 0.
    ising = 2 * (1 - 2 * k) / (1 + np.sqrt((1 - 3 * k + 4 * k**2) / (1 - k)))
    antiphase = 1.05 * np.sqrt((k - 0.5) * (k - 0.1))
    phase = np.where(
        (k < 0.5) & (field < ising), 0, np.where((k > 0.5) & (field < antiphase), 2, 1)
    )
    return np.where((j > 0) & (k >= 0), phase, -1)


FAMILIES: dict[str, Family] = {
    name: Family(terms, name=name, phases=phases, reference=cast(Any, reference))
    for name, terms, phases, reference in [
        (
            "cluster_xx",
            {"g_zxz": "-ZXZ", "g_x": "-X", "g_xx": "-XX"},
            ("SPT", "not SPT"),
            _cluster_xx,
        ),
        (
            "cluster_zz",
            {"g_zxz": "ZXZ", "g_x": "-X", "g_zz": "-ZZ"},
            ("trivial", "symmetry-broken", "SPT"),
            _cluster_zz,
        ),
        ("ising", {"J": "-ZZ", "h": "-X"}, ("ordered", "paramagnetic"), _ising),
        ("xxz", {"J": "XX + YY", "delta": "ZZ", "h": "-Z"}, ("ferromagnetic", "XY", "Neel"), _xxz),
        (
            "annni",
            {"J": "-ZZ", "kappa": "ZIZ", "h": "-X"},
            ("ferromagnetic", "paramagnetic", "antiphase"),
            _annni,
        ),
    ]
}


def family(name: str | Family) -> Family:
    """The built-in family of that name, or the family itself."""
    if isinstance(name, Family):
        return name
    check_choice("family", name, FAMILIES)
    return FAMILIES[name]
