"""The QCNN layout: levels of convolution and pooling, down to the target qubits."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cirq
import sympy

from tfq_qcnn.checks import check_choice, check_count
from tfq_qcnn.circuits.gates import CONVOLUTIONS, POOLINGS, TwoQubitGate

Pair = tuple[cirq.Qid, cirq.Qid]
Layers = list[tuple[str, list[Pair]]]


class QCNN(NamedTuple):
    """A circuit and the qubits that are read, in the order that `ChannelPQC` takes them."""

    circuit: cirq.Circuit
    attention_qubits: tuple[cirq.Qid, ...]
    target_qubits: tuple[cirq.Qid, ...]


def qcnn(
    qubits: int | Sequence[cirq.Qid],
    *,
    n_targets: int = 1,
    attention: int | Sequence[cirq.Qid] = 1,
    depth: int = 2,
    shared: bool = False,
    convolution: str | TwoQubitGate = "su4",
    pooling: str | TwoQubitGate = "controlled_rotation",
    pool_size: int = 2,
    periodic: bool = False,
    length: int | None = None,
) -> QCNN:
    """Builds a QCNN. The defaults are our reconstruction of the paper's circuit.

    Args:
        qubits: The qubits along the chain, or their number for a row of `cirq.GridQubit`.
        n_targets: How many qubits remain at the end, to be read as the outcome.
        attention: The pooled qubits to read as the channel, or how many of the last ones pooled.
        depth: Brick layers of convolution at each level.
        shared: Whether the gates of one brick layer, or of one pooling, share their parameters.
        convolution: A name from `CONVOLUTIONS`, or a function `(a, b, symbols)` that returns
            operations and draws each parameter with `next(symbols)`.
        pooling: A name from `POOLINGS`, or such a function of `(dropped, kept, symbols)`.
        pool_size: Keeps one qubit of every 2 or of every 3.
        periodic: Whether convolutions also join the two ends of the chain.
        length: With shared parameters, repeats every layer along a row of this many qubits, which
            begins with those of `qubits`. The parameters and the measured qubits stay the same.

    >>> circuit, attention_qubits, target_qubits = qcnn(9, n_targets=2)
    >>> attention_qubits, target_qubits
    ((cirq.GridQubit(0, 4),), (cirq.GridQubit(0, 0), cirq.GridQubit(0, 8)))
    """
    active = chain(qubits)
    check_count("n_targets", n_targets)
    check_count("depth", depth)
    if len(active) < max(2, n_targets):
        raise ValueError(
            f"Expected at least {max(2, n_targets)} qubits for a QCNN with {n_targets} target "
            f"qubit(s), but got {len(active)}. Use more qubits or fewer classes."
        )
    if pool_size not in (2, 3):
        raise ValueError(f"Expected pool_size 2 or 3, but got {pool_size!r}.")
    convolve = _look_up("convolution", convolution, CONVOLUTIONS)
    pool = _look_up("pooling", pooling, POOLINGS)

    layers = _layers(active, n_targets, depth, pool_size, periodic)
    dropped = [pair[0] for name, pairs in layers if name.startswith("pool") for pair in pairs]
    targets = tuple(qubit for qubit in active if qubit not in dropped)
    if length is not None:
        check_count("length", length, minimum=len(active))
        if not shared or active != chain(len(active)):
            raise ValueError("Expected shared=True and the default qubits for a longer chain.")
        layers = _repeated(layers, active, chain(length), pool_size, periodic)
    circuit = cirq.Circuit(
        (pool if name.startswith("pool") else convolve)(
            *pair, _symbols(name if shared else f"{name}_{place}")
        )
        for name, pairs in layers
        for place, pair in enumerate(pairs)
    )
    return QCNN(circuit, _attention_qubits(attention, dropped), targets)


def chain(qubits: int | Sequence[cirq.Qid]) -> list[cirq.Qid]:
    """The given qubits, or that many in one row of the grid, as TFQ's users write them."""
    if not isinstance(qubits, Sequence):
        check_count("the number of qubits", qubits)
        return list(cirq.GridQubit.rect(1, qubits))
    for qubit in qubits:
        if not isinstance(qubit, cirq.Qid) or qubit.dimension != 2:
            raise ValueError(f"Expected Cirq qubits with two levels, but got {qubit!r}.")
        if qubits.count(qubit) > 1:
            raise ValueError(f"Expected distinct qubits, but {qubit} is listed twice.")
    return list(qubits)


def _look_up(name: str, gate: str | TwoQubitGate, table: dict[str, TwoQubitGate]) -> TwoQubitGate:
    if callable(gate):
        return gate
    check_choice(name, gate, table)
    return table[gate]


def _symbols(prefix: str) -> Iterator[sympy.Symbol]:
    return (sympy.Symbol(f"{prefix}_{index}") for index in itertools.count())


def _layers(
    active: list[cirq.Qid], n_targets: int, depth: int, pool_size: int, periodic: bool
) -> Layers:
    layers: Layers = []
    for level in itertools.count():
        layers += [
            (f"conv{level}_{brick}", _bricks(active, brick, periodic)) for brick in range(depth)
        ]
        if len(active) == n_targets:
            break
        layers.append((f"pool{level}", _pools(active, pool_size)[: len(active) - n_targets]))
        active = [qubit for qubit in active if qubit not in dict(layers[-1][1])]
    return [(name, pairs) for name, pairs in layers if pairs]


def _repeated(
    layers: Layers, short: list[cirq.Qid], active: list[cirq.Qid], pool_size: int, periodic: bool
) -> Layers:
    """The short chain's layers, carried on along a longer one."""
    longer: Layers = []
    for name, pairs in layers:
        if name.startswith("pool"):
            pairs = [pair for pair in _pools(active, pool_size) if pair[0] not in short] + pairs
            active = [qubit for qubit in active if qubit not in dict(pairs)]
        else:
            pairs = _bricks(active, int(name.split("_")[1]), periodic)
        longer.append((name, pairs))
    return longer


def _bricks(active: list[cirq.Qid], brick: int, periodic: bool) -> list[Pair]:
    ring = active + active[:1] if periodic and len(active) > 2 else active
    return list(itertools.pairwise(ring))[brick % 2 :: 2]


def _pools(active: list[cirq.Qid], size: int) -> list[Pair]:
    """`(dropped, kept)` pairs. The left qubit of two is kept, and the middle one of three."""
    pairs = []
    for start in range(0, len(active), size):
        group = active[start : start + size]
        kept = group[(len(group) - 1) // 2]
        pairs += [(qubit, kept) for qubit in group if qubit != kept]
    return pairs


def _attention_qubits(
    attention: int | Sequence[cirq.Qid], dropped: list[cirq.Qid]
) -> tuple[cirq.Qid, ...]:
    if isinstance(attention, Sequence):
        for qubit in chain(attention):
            if qubit not in dropped:
                raise ValueError(
                    f"Expected attention qubits that pooling drops, but {qubit} is not one. "
                    f"Choose from {', '.join(map(str, dropped))}."
                )
        return tuple(attention)
    check_count("the number of attention qubits", attention, minimum=0)
    if attention > len(dropped):
        raise ValueError(
            f"Expected at most {len(dropped)} attention qubits, as many as are pooled, but got "
            f"{attention}. Ask for fewer, or use more qubits."
        )
    return tuple(dropped[len(dropped) - attention :])
