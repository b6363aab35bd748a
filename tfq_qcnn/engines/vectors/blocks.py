"""Groups cells into as few blocks as a beam search finds. A block is one pass over the states.

Sets of qubits and of cells are bit masks here. Take the cells (0, 1), (2, 3) and (1, 2), in that
order. The *cone* of the last is itself with the two before it, and flips `0b1111`. A window of
four qubits takes that whole cone as one block. One of three takes a single first cell, and then
the other two.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfq_qcnn.circuits.cells import Cell

_BEAM = 6
_CANDIDATES = 400


class Block(NamedTuple):
    """Cells that flip only qubits of `window`, and merely read those of `controls`."""

    cells: list[int]
    window: int
    controls: int


class _Cone(NamedTuple):
    """A cell, with the qubits that it and the pending cells before it flip and touch."""

    cell: int
    active: int
    touched: int


def members(mask: int) -> list[int]:
    """The bits that are set in `mask`."""
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def group(cells: Sequence[Cell], width: int, max_controls: int, start: int) -> list[Block]:
    """Blocks that flip at most `width` qubits. The window `start` is free to come first."""
    masks = [(cell.active, sum(1 << qubit for qubit in cell.qubits)) for cell in cells]
    beam: dict[int, tuple[float, list[Block]]] = {0: (0.0, [])}
    everything = (1 << len(cells)) - 1
    while everything not in beam:
        grown: dict[int, tuple[float, list[Block]]] = {}
        for done, (penalty, blocks) in beam.items():
            previous = blocks[-1].window if blocks else start
            for block in _blocks(_cones(cells, masks, done, width), width, max_controls):
                after = done | sum(1 << cell for cell in block.cells)
                # Each control doubles the matrices to build, and each new qubit is moved in.
                cost = penalty + 0.3 * block.controls.bit_count()
                cost += 0.1 * (block.window & ~previous).bit_count()
                if after not in grown or cost < grown[after][0]:
                    grown[after] = cost, [*blocks, block]
        best = sorted(grown, key=lambda done: grown[done][0] - done.bit_count())[:_BEAM]
        beam = {done: grown[done] for done in ([everything] if everything in grown else best)}
    return beam[everything][1] or [Block([], 0, 0)]


def _cones(
    cells: Sequence[Cell], masks: list[tuple[int, int]], done: int, width: int
) -> list[_Cone]:
    """The pending cells that could join the next block."""
    cones = []
    latest: dict[int, _Cone] = {}
    closed = 0
    for index in range((~done & (done + 1)).bit_length() - 1, len(cells)):
        if done >> index & 1:
            continue
        active, touched = masks[index]
        own = touched
        if not own & closed:
            for qubit in cells[index].qubits:
                if qubit in latest:
                    active |= latest[qubit].active
                    touched |= latest[qubit].touched
            if active.bit_count() <= width:
                cones.append(_Cone(index, active, touched))
                latest.update(dict.fromkeys(cells[index].qubits, cones[-1]))
                continue
        closed |= own
    return cones


def _blocks(cones: list[_Cone], width: int, max_controls: int) -> Iterator[Block]:
    """One block for each way to fill a window with whole cones."""
    seeds = list(dict.fromkeys(m for c in cones for m in (c.active, c.touched)))
    windows = [seed for seed in seeds if seed.bit_count() <= width]
    seen = set(windows)
    for window in windows:
        wider = [w for w in (window | seed for seed in seeds) if w.bit_count() <= width]
        if len(windows) < _CANDIDATES:
            windows += [w for w in dict.fromkeys(wider) if w not in seen]
            seen.update(wider)
        chosen, controls = [], 0
        for cone in cones:
            # A cone holds those of its forerunners, so none is taken without them.
            if not cone.active & ~window:
                needed = controls | cone.touched & ~window
                if needed.bit_count() <= max_controls:
                    chosen.append(cone.cell)
                    controls = needed
        if chosen:
            yield Block(chosen, window, controls)
