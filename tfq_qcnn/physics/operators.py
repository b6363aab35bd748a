"""Reads the terms of a Hamiltonian, however they are written, as OpenFermion operators."""

import re
from collections.abc import Sequence
from typing import Any

import cirq
import openfermion

from tfq_qcnn.checks import check_count

Term = (
    openfermion.QubitOperator | openfermion.FermionOperator | cirq.PauliSum | cirq.PauliString | str
)

_SUMMAND = re.compile(
    r"\s*(?P<sign>[+-]?)\s*(?P<number>(?:\d+\.?\d*|\.\d+)(?:E[+-]?\d+)?)?\s*\*?"
    r"(?:(?P<placed>(?:\s*[IXYZ]_?\d+\s*\*?)+)|(?P<pattern>(?:\s*[IXYZ]\s*\*?)+))\s*(?=[+-]|$)"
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
            `"Z0 Z8"`, stand once, where they say.
        n_qubits: The number of sites.
        periodic: Whether patterns wrap round the ends of the chain.
        bonds: The sites for patterns of two or more letters, in place of the chain.

    >>> print(pauli_term("-ZXZ", 4))
    -1.0 [Z0 X1 Z2] +
    -1.0 [Z1 X2 Z3]
    """
    check_count("n_qubits", n_qubits)
    term = openfermion.QubitOperator()
    rest = text.upper().replace("\N{MINUS SIGN}", "-")
    while True:
        summand = _SUMMAND.match(rest)
        if not summand:
            raise ValueError(
                "Expected Pauli patterns such as 'ZXZ', '-XX - 0.5 YY' or 'Z0 Z3', but cannot "
                f"read {text!r} from {rest!r} on."
            )
        letters = re.findall("[IXYZ]", summand["placed"] or summand["pattern"])
        if summand["placed"]:
            places: Sequence[Sequence[int]] = [[*map(int, re.findall(r"\d+", summand["placed"]))]]
        else:
            places = _places(len(letters), n_qubits, periodic, bonds)
        weight = float(summand["sign"] + (summand["number"] or "1"))
        for sites in places:
            if len(set(sites) & set(range(n_qubits))) != len(letters) or len(sites) > len(letters):
                raise ValueError(
                    f"Expected {len(letters)} different sites from 0 to {n_qubits - 1} for "
                    f"{''.join(letters)}, but got {list(sites)}."
                )
            key = tuple(sorted((int(s), pauli) for s, pauli in zip(sites, letters) if pauli != "I"))
            # OpenFermion's own addition would drop weights below 1e-8.
            term.terms[key] = term.terms.get(key, 0.0) + weight
        rest = rest[summand.end() :]
        if not rest:
            return term


def read_term(text: str, n_qubits: int, **lattice: Any) -> Term:
    """`pauli_term`, or fermions if the text is like OpenFermion's `"[0^ 1] + 0.5 [1^ 0]"`."""
    if "^" not in text:
        return pauli_term(text, n_qubits, **lattice)
    # OpenFermion itself would skip whatever follows the last bracket.
    if not re.fullmatch(r"([^\[\]]*\[[\d^ ]*\])+\s*", text):
        raise ValueError(f"Expected fermions such as '[0^ 1] + [1^ 0]', but got {text!r}.")
    return openfermion.FermionOperator(text)


def _places(
    length: int, n_qubits: int, periodic: bool, bonds: Sequence[Sequence[int]] | None
) -> Sequence[Sequence[int]]:
    if length > n_qubits:
        raise ValueError(
            f"Expected at least {length} qubits for a pattern of {length} letters, "
            f"but got {n_qubits}."
        )
    if bonds is not None and length > 1:
        return bonds
    starts = range(n_qubits if periodic else n_qubits - length + 1)
    return [[(start + step) % n_qubits for step in range(length)] for start in starts]


def qubit_operators(terms: Sequence[Term], n_qubits: int) -> list[openfermion.QubitOperator]:
    """The terms on qubits 0 to `n_qubits - 1`. Fermions are mapped by Jordan-Wigner."""
    if isinstance(terms, Term) or not len(terms):
        raise ValueError("Expected a list of terms, one for each coupling, such as [term].")
    terms = [cirq.PauliSum.wrap(t) if isinstance(t, cirq.PauliString) else t for t in terms]
    sites = _sites({q for t in terms if isinstance(t, cirq.PauliSum) for q in t.qubits}, n_qubits)
    operators = []
    for index, given in enumerate(terms):
        term = read_term(given, n_qubits) if isinstance(given, str) else given
        if isinstance(term, openfermion.FermionOperator):
            operator = openfermion.jordan_wigner(term)
        elif isinstance(term, openfermion.QubitOperator):
            operator = term
        elif isinstance(term, cirq.PauliSum):
            operator = openfermion.QubitOperator()
            for string in term:
                key = tuple(sorted((sites[qubit], str(pauli)) for qubit, pauli in string.items()))
                operator.terms[key] = string.coefficient
        else:
            raise TypeError(
                f"Expected term {index} to be an OpenFermion operator, a cirq.PauliSum or a Pauli "
                f"pattern, but got {type(term).__name__}."
            )
        for site in (site for key in operator.terms for site, _ in key):
            if not 0 <= site < n_qubits:
                raise ValueError(
                    f"Expected terms on qubits 0 to {n_qubits - 1}, but term {index} acts on "
                    f"qubit {site}. Raise n_qubits, or number the sites from 0."
                )
        operators.append(operator)
    return operators


def _sites(qubits: set[cirq.Qid], n_qubits: int) -> dict[cirq.Qid, int]:
    if len(qubits) == n_qubits:
        return {qubit: site for site, qubit in enumerate(sorted(qubits))}
    if all(isinstance(qubit, cirq.LineQubit) for qubit in qubits):
        return {qubit: qubit.x for qubit in qubits if isinstance(qubit, cirq.LineQubit)}
    raise ValueError(
        f"Expected the terms to act on {n_qubits} qubits, but they act on {len(qubits)}. "
        "Use cirq.LineQubit, whose number is its site, if some qubits are idle."
    )
