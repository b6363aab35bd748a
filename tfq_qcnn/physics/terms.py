"""Reads the terms of a Hamiltonian, however they are written, as sums of Pauli strings."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import cirq
import numpy as np
import openfermion

from tfq_qcnn.checks import check_count
from tfq_qcnn.physics.paulis import Pauli, PauliSum
from tfq_qcnn.physics.placing import Geometry, Pattern

Term = (
    openfermion.QubitOperator | openfermion.FermionOperator | cirq.PauliSum | cirq.PauliString | str
)

_SUMMAND = re.compile(
    r"\s*(?P<sign>[+-]?)\s*(?P<number>(?:\d+\.?\d*|\.\d+)(?:E[+-]?\d+)?)?\s*\*?"
    r"(?:(?P<placed>(?:\s*[IXYZN]_?\d+\s*\*?)+)|(?P<pattern>(?:\s*[IXYZN]\s*\*?)+))\s*(?=[+-]|$)"
)
_MEANINGS = {letter: [(letter, 1.0)] for letter in "IXYZ"} | {"N": [("I", 0.5), ("Z", -0.5)]}
_FERMIONS = re.compile(
    r"(?P<signs>[-+\s]*)(?P<number>\([\d.ej+-]+\)|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?j?)?"
    r"(?P<factors>(?:\s*\*?\s*\[(?:\s*\d+\b\^?)*\s*\])+)\s*(?=[+-]|$)"
)


def pauli_term(
    text: str,
    n_qubits: int,
    *,
    periodic: bool = False,
    bonds: Sequence[Sequence[int]] | None = None,
) -> openfermion.QubitOperator:
    """A sum of Pauli patterns, each repeated along a chain or over bonds.

    Args:
        text: Such as `"ZXZ"`, `"-XX - 0.5 YY"` or `"ZIZ"`. Letters with site numbers, as in
            `"Z0 Z8"`, stand once, where they say. `N` is the number operator, (1 - Z) / 2.
        n_qubits: The number of sites.
        periodic: Whether patterns wrap round the ends of the chain.
        bonds: The sites for patterns of two or more letters, in place of the chain.

    >>> print(pauli_term("-ZXZ", 4))
    -1.0 [Z0 X1 Z2] +
    -1.0 [Z1 X2 Z3]
    """
    return read_term([Pattern(pattern=text)], Geometry(n_qubits, periodic, bonds))


def read_term(patterns: Sequence[Pattern], geometry: Geometry, random: Any = None) -> Any:
    """The sum of the patterns, or the fermions of one like `"[0^ 1] + 0.5 [1^ 0]"`."""
    check_count("n_qubits", geometry.n_qubits)
    if any("[" in one.pattern for one in patterns):
        if [dict(one) for one in patterns] != [dict(Pattern(pattern=patterns[0].pattern))]:
            raise ValueError("Expected fermions as one text, without bonds, a power or disorder.")
        return _fermions(patterns[0].pattern)
    term = openfermion.QubitOperator()
    for one in patterns:
        drawn: dict[Any, float] = {}
        for letters, sites, weight in _placed(one, geometry):
            if one.disorder:
                # All summands on the same sites, such as XX and YY, share one number.
                draw = random.normal() if one.disorder == "normal" else random.uniform(-1, 1)
                weight *= drawn.setdefault(sites, draw)
            for choice in itertools.product(*(_MEANINGS[letter] for letter in letters)):
                key = tuple(
                    sorted((int(s), pauli) for s, (pauli, _) in zip(sites, choice) if pauli != "I")
                )
                # OpenFermion's own addition would drop weights below 1e-8.
                term.terms[key] = term.terms.get(key, 0.0) + weight * math.prod(
                    w for _, w in choice
                )
    return term


def _placed(
    term: Pattern, geometry: Geometry
) -> Iterator[tuple[list[str], tuple[int, ...], float]]:
    """Each summand's letters at each of its places, with its weight there."""
    rest = term.pattern.upper().replace("\N{MINUS SIGN}", "-") or "?"
    while rest:
        summand = _SUMMAND.match(rest)
        if not summand:
            raise ValueError(
                "Expected Pauli patterns such as 'ZXZ', '-XX - 0.5 YY' or 'Z0 Z3', but cannot "
                f"read {term.pattern!r} from {rest!r} on."
            )
        letters, rest = (
            re.findall("[IXYZN]", summand["placed"] or summand["pattern"]),
            rest[summand.end() :],
        )
        if not summand["placed"]:
            places = geometry.places(len(letters), term)
        elif term.bonds is None and term.power is None:
            places = {tuple(map(int, re.findall(r"\d+", summand["placed"]))): 1}
        else:
            raise ValueError(
                f"Expected no bonds or power beside the site numbers of {term.pattern!r}."
            )
        for sites, weight in places.items():
            if (
                not len({s for s in sites if s in range(geometry.n_qubits)})
                == len(sites)
                == len(letters)
            ):
                raise ValueError(
                    f"Expected {len(letters)} different sites from 0 to {geometry.n_qubits - 1} "
                    "for "
                    f"{''.join(letters)}, but got {list(sites)}."
                )
            yield letters, sites, weight * float(summand["sign"] + (summand["number"] or "1"))


def _fermions(text: str) -> openfermion.FermionOperator:
    # OpenFermion's own reader adds brackets that stand side by side, and skips what it cannot read.
    term, rest = openfermion.FermionOperator(), text.replace("\N{MINUS SIGN}", "-").rstrip()
    while rest:
        summand = _FERMIONS.match(rest)
        if not summand:
            raise ValueError(f"Expected fermions such as '[0^ 1] + [1^ 0]', but got {text!r}.")
        weight = (-1) ** summand["signs"].count("-") * complex(summand["number"] or 1)
        key = tuple((int(s), len(up)) for s, up in re.findall(r"(\d+)(\^?)", summand["factors"]))
        term.terms[key] = term.terms.get(key, 0) + weight
        rest = rest[summand.end() :]
    return term


def pauli_sums(terms: Sequence[Term], n_qubits: int, periodic: bool = False) -> list[PauliSum]:
    """Hermitian terms on qubits 0 to `n_qubits - 1`. Fermions are mapped by Jordan-Wigner."""
    if isinstance(terms, Term) or not len(terms):
        raise ValueError("Expected a list of terms, one for each coupling, such as [term].")
    terms = [cirq.PauliSum.wrap(t) if isinstance(t, cirq.PauliString) else t for t in terms]
    sites = _sites({q for t in terms if isinstance(t, cirq.PauliSum) for q in t.qubits}, n_qubits)
    sums = []
    for index, term in enumerate(terms):
        weights: dict[Pauli, complex] = {}
        for letters, weight in _strings(
            read_term([Pattern(pattern=term)], Geometry(n_qubits, periodic))
            if isinstance(term, str)
            else term,
            sites,
        ):
            outside = [site for site, _ in letters if not 0 <= site < n_qubits]
            if outside:
                raise ValueError(
                    f"Expected terms on qubits 0 to {n_qubits - 1}, but term {index} acts on "
                    f"qubit {outside[0]}. Raise n_qubits, or number the sites from 0."
                )
            masks = (
                sum(1 << n_qubits - 1 - int(site) for site, letter in letters if letter in kinds)
                for kinds in ("XY", "ZY")
            )
            string = Pauli(*masks)
            weights[string] = weights.get(string, 0) + complex(weight)
        values = np.array(list(weights.values()), complex)
        if not math.isfinite(abs(values).sum()):
            raise ValueError(f"Expected finite weights, but term {index} holds NaN or infinity.")
        if abs(values.imag).sum() > 1e-12 * abs(values).sum():
            raise ValueError(
                f"Expected Hermitian terms, but term {index} is not Hermitian. "
                "Add its Hermitian conjugate to it."
            )
        sums.append({string: weight.real for string, weight in weights.items() if weight.real})
    return sums


def _strings(term: Term, sites: dict[cirq.Qid, int]) -> list[tuple[Any, complex]]:
    """Each string as `(site, letter)` pairs, with its weight."""
    if isinstance(term, openfermion.QubitOperator):
        return list(term.terms.items())
    if isinstance(term, cirq.PauliSum):
        return [([(sites[q], str(p)) for q, p in one.items()], one.coefficient) for one in term]
    if isinstance(term, openfermion.FermionOperator):
        # One at a time, since OpenFermion's sums drop weights below 1e-8.
        return [
            (letters, weight * factor)
            for key, weight in term.terms.items()
            for letters, factor in openfermion.jordan_wigner(type(term)(key)).terms.items()
        ]
    raise TypeError(
        "Expected each term to be an OpenFermion operator, a cirq.PauliSum or a Pauli pattern, "
        f"but got {type(term).__name__}."
    )


def _sites(qubits: set[cirq.Qid], n_qubits: int) -> dict[cirq.Qid, int]:
    if len(qubits) == n_qubits:
        return {qubit: site for site, qubit in enumerate(sorted(qubits))}
    if all(isinstance(qubit, cirq.LineQubit) for qubit in qubits):
        return {qubit: qubit.x for qubit in qubits if isinstance(qubit, cirq.LineQubit)}
    raise ValueError(
        f"Expected the terms to act on {n_qubits} qubits, but they act on {len(qubits)}. "
        "Use cirq.LineQubit, whose number is its site, if some qubits are idle."
    )
