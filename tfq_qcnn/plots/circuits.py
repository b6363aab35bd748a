"""A drawing of a circuit, in which each run of gates on the same qubits is one box."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from tfq_qcnn.circuits.cells import fuse
from tfq_qcnn.circuits.elementary import lower
from tfq_qcnn.plots.style import colours, literal


def circuit(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draws a classifier, a `ChannelPQC` or what `circuits.qcnn` returns.

    A dot marks a qubit that only controls its gates. Attention and target qubits are named.
    """
    source = getattr(source, "quantum", source)
    qubits = getattr(source, "qubits", None) or sorted(source.circuit.all_qubits())
    cells = fuse(lower(source.circuit.all_operations()), qubits)
    free, ends, columns = np.zeros(len(qubits), int), np.zeros(len(qubits)), []
    for cell in cells:
        span = slice(min(cell.qubits), max(cell.qubits) + 1)
        columns.append(free[span].max() + 1)
        free[span] = ends[list(cell.qubits)] = columns[-1]
    width = free.max() + 1
    size = (min(0.55 * width + 2.5, 24), min(0.42 * len(qubits) + 0.4, 24))
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]

    blue, orange, green = colours(3)
    roles = dict.fromkeys(source.attention_qubits, ("attention", orange))
    roles |= dict.fromkeys(source.target_qubits, ("target", green))
    for row, qubit in enumerate(qubits):
        ax.text(-0.1, row, literal(str(qubit)), ha="right", va="center", fontsize="small")
        ax.plot(
            [0, width if qubit in roles else ends[row]],
            [row, row],
            color="0.3",
            linewidth=1,
            zorder=1,
        )
        if qubit in roles:
            role, colour = roles[qubit]
            ax.text(
                width,
                row,
                role,
                va="center",
                color="white",
                bbox={"boxstyle": "round", "color": colour},
            )
    for cell, column in zip(cells, columns):
        ax.plot(
            [column] * 2, [min(cell.qubits), max(cell.qubits)], color=blue, linewidth=2.5, zorder=2
        )
        for row in cell.qubits:
            if cell.active >> row & 1:
                box = FancyBboxPatch(
                    (column - 0.2, row - 0.22), 0.4, 0.44, "round,pad=0.06", color=blue, zorder=3
                )
                ax.add_patch(box)
            else:
                ax.plot(column, row, "o", color="black", markersize=6, zorder=3)
    ax.set(xlim=(-1, width + 1.6), ylim=(len(qubits) - 0.4, -0.6))
    ax.axis("off")
    return ax
