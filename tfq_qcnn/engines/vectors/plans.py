"""All that is worked out once for a circuit: its blocks, their axes, and how to build them."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import sympy

from tfq_qcnn.circuits.cells import Cell
from tfq_qcnn.circuits.uploads import Schedule
from tfq_qcnn.engines.vectors.axes import Axes, arrange
from tfq_qcnn.engines.vectors.blocks import Block, Limits, group
from tfq_qcnn.engines.vectors.layouts import BatchFirst, BatchLast
from tfq_qcnn.engines.vectors.matrices import BlockMatrices
from tfq_qcnn.engines.vectors.phases import Upload

# A narrower product waits for memory, and is no faster.
_NARROWEST = 4


class Style(NamedTuple):
    """What a plan is made to.

    Attributes:
        width: The most qubits that a block may flip.
        controls: The most that it may only read.
        batch_last: Whether the batch is the last axis, and not the first.
        leaf_cost: That of multiplying a cell into a block's matrix, over that of applying it.
    """

    width: int
    controls: int
    batch_last: bool
    leaf_cost: float = 0.01


class Plan(NamedTuple):
    """How a circuit runs.

    Attributes:
        layout: Its passes over the states, one for each block.
        matrices: From the weights to the matrices of each pass.
        uploads: The phases that follow a pass, under its number.
        n_fixed: How many of the first passes have no weights.
    """

    layout: BatchFirst
    matrices: BlockMatrices
    uploads: dict[int, Upload]
    n_fixed: int


def plan(
    schedule: Schedule, weights: Sequence[sympy.Symbol], n_qubits: int, measured: Axes, style: Style
) -> Plan:
    """Groups the cells of each segment into blocks. Uploads need the batch first."""
    cells: list[Cell] = [cell for segment in schedule.segments for cell in segment]
    width = min(max(style.width, *(len(cell.qubits) for cell in cells), 1), n_qubits)
    widths = range(min(width, _NARROWEST), width + 1)
    limits = Limits(n_qubits, widths, style.controls, style.leaf_cost)
    blocks: list[Block] = []
    ends, first = [], 0
    for segment in schedule.segments:
        for block in group(segment, limits, blocks[-1].window if blocks else None):
            blocks.append(block._replace(cells=[first + cell for cell in block.cells]))
        first += len(segment)
        ends.append(len(blocks) - 1)
    passes = arrange(blocks, n_qubits, widths[0], measured)

    uploads, column = {}, 0
    for end, phases in zip(ends, schedule.uploads):
        one, strings = passes[end], [phase.qubits for phase in phases]
        columns = slice(column, column + len(phases))
        uploads[end] = Upload(strings, one.controls + one.rest, one.window_out, columns)
        column = columns.stop
    layout = (BatchLast if style.batch_last else BatchFirst)(passes, measured)
    is_fixed = [all(cells[cell].is_fixed for cell in one.cells) for one in passes]
    n_fixed = len(list(itertools.takewhile(bool, is_fixed)))
    return Plan(layout, BlockMatrices(cells, passes, weights), uploads, n_fixed)
