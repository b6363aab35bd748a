"""All that is worked out once for a circuit: its blocks, their axes, and how to build them."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy

from tfq_qcnn.circuits.cells import Cell
from tfq_qcnn.engines.vectors.axes import Axes, arrange
from tfq_qcnn.engines.vectors.blocks import group
from tfq_qcnn.engines.vectors.layouts import BatchFirst, BatchLast
from tfq_qcnn.engines.vectors.matrices import BlockMatrices


class Style(NamedTuple):
    """The qubits that a block may flip and may only read, and where the batch lies."""

    width: int
    controls: int
    batch_last: bool


def plan(
    cells: Sequence[Cell],
    symbols: Sequence[sympy.Symbol],
    n_qubits: int,
    measured: Axes,
    style: Style,
) -> tuple[BatchFirst, BlockMatrices]:
    width = min(max(style.width, *(len(cell.qubits) for cell in cells), 1), n_qubits)
    # The last qubits already lie where a window does, if the batch comes first.
    blocks = group(cells, width, style.controls, (2**width - 1) << (n_qubits - width))
    passes = arrange(blocks, n_qubits, width, measured)
    layout = (BatchLast if style.batch_last else BatchFirst)(passes, measured)
    return layout, BlockMatrices(cells, passes, symbols)
