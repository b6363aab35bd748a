"""The QCNN layout: levels of convolution and pooling, down to the target qubits."""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import cirq
import sympy

from tfq_qcnn.checks import check_count
from tfq_qcnn.circuits.gates import CONVOLUTIONS, POOLINGS, TwoQubitGate
from tfq_qcnn.options import Count, Options, one_of, takes

Pair = tuple[cirq.Qid, cirq.Qid]
Layers = list[tuple[str, list[Pair]]]


class QCNN(NamedTuple):
    """A circuit and the qubits that are read, in the order that `ChannelPQC` takes them."""

    circuit: cirq.Circuit
    attention_qubits: tuple[cirq.Qid, ...]
    target_qubits: tuple[cirq.Qid, ...]


class Layout(Options):
    """The shape of a QCNN. The defaults are our reconstruction of the paper's circuit."""

    depth: Count = 2
    """Brick layers of convolution at each level."""
    shared: bool = False
    """Whether the gates of one brick layer, or of one pooling, share their parameters."""
    convolution: Annotated[str | TwoQubitGate, one_of("convolution", CONVOLUTIONS)] = "su4"
    """A name from `circuits.CONVOLUTIONS`, or a function `(a, b, symbols)` that returns operations
    and draws each parameter with `next(symbols)`."""
    pooling: Annotated[str | TwoQubitGate, one_of("pooling", POOLINGS)] = "controlled_rotation"
    """A name from `circuits.POOLINGS`, or such a function of `(dropped, kept, symbols)`."""
    pool_size: Literal[2, 3] = 2
    """Keeps one qubit of every 2 or of every 3."""
    periodic: bool = False
    """Whether convolutions also join the two ends of the chain."""


@takes(Layout)
def qcnn(
    qubits: int | Sequence[cirq.Qid],
    *,
    n_targets: int = 1,
    attention: int | Sequence[cirq.Qid] = 1,
    length: int | None = None,
    **options: Any,
) -> QCNN:
    """Builds a QCNN.

    Args:
        qubits: The qubits along the chain, or their number for a row of `cirq.GridQubit`.
        n_targets: How many qubits remain at the end, to be read as the outcome.
        attention: The pooled qubits to read as the channel, or how many of the last ones pooled.
        length: With shared parameters, repeats every layer along a row of this many qubits, which
            begins with those of `qubits`. The parameters and the measured qubits stay the same.

    >>> circuit, attention_qubits, target_qubits = qcnn(9, n_targets=2)
    >>> attention_qubits, target_qubits
    ((cirq.GridQubit(0, 4),), (cirq.GridQubit(0, 0), cirq.GridQubit(0, 8)))
    """
    active = chain(qubits)
    check_count("n_targets", n_targets)
    layout = Layout.checked(options)
    if len(active) < max(2, n_targets):
        raise ValueError(
            f"Expected at least {max(2, n_targets)} qubits for a QCNN with {n_targets} target "
            f"qubit(s), but got {len(active)}. Use more qubits or fewer classes."
        )
    convolve, pool = (
        table[gate] if isinstance(gate, str) else gate
        for gate, table in ((layout.convolution, CONVOLUTIONS), (layout.pooling, POOLINGS))
    )

    layers = _layers(active, n_targets, layout)
    dropped = [pair[0] for name, pairs in layers if name.startswith("pool") for pair in pairs]
    targets = tuple(qubit for qubit in active if qubit not in dropped)
    if length is not None:
        check_count("length", length, minimum=len(active))
        if not layout.shared or active != chain(len(active)):
            raise ValueError("Expected shared=True and the default qubits for a longer chain.")
        layers = _repeated(layers, active, chain(length), layout)
    circuit = cirq.Circuit(
        (pool if name.startswith("pool") else convolve)(
            *pair, _symbols(name if layout.shared else f"{name}_{place}")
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
    foreign = [q for q in qubits if not isinstance(q, cirq.Qid) or q.dimension != 2]
    if foreign:
        raise ValueError(f"Expected Cirq qubits with two levels, but got {foreign[0]!r}.")
    if len(set(qubits)) < len(qubits):
        raise ValueError(
            f"Expected distinct qubits, but {statistics.mode(qubits)} is listed twice."
        )
    return list(qubits)


def _symbols(prefix: str) -> Iterator[sympy.Symbol]:
    return (sympy.Symbol(f"{prefix}_{index}") for index in itertools.count())


def _layers(active: list[cirq.Qid], n_targets: int, layout: Layout) -> Layers:
    layers: Layers = []
    for level in itertools.count():
        layers += [
            (f"conv{level}_{brick}", _bricks(active, brick, layout.periodic))
            for brick in range(layout.depth)
        ]
        if len(active) == n_targets:
            break
        layers.append((f"pool{level}", _pools(active, layout.pool_size)[: len(active) - n_targets]))
        active = [qubit for qubit in active if qubit not in dict(layers[-1][1])]
    return [(name, pairs) for name, pairs in layers if pairs]


def _repeated(
    layers: Layers, short: list[cirq.Qid], active: list[cirq.Qid], layout: Layout
) -> Layers:
    """The short chain's layers, carried on along a longer one."""
    longer: Layers = []
    for name, pairs in layers:
        if name.startswith("pool"):
            pairs = [
                pair for pair in _pools(active, layout.pool_size) if pair[0] not in short
            ] + pairs
            active = [qubit for qubit in active if qubit not in dict(pairs)]
        else:
            pairs = _bricks(active, int(name.split("_")[1]), layout.periodic)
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
