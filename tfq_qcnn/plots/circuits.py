"""A drawing of a circuit, in which each run of gates on the same qubits is one box."""

import re
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from tfq_qcnn.circuits.cells import Cell, fuse
from tfq_qcnn.circuits.elementary import lower
from tfq_qcnn.plots.style import colours, literal


def circuit(source: Any, *, ax: Axes | None = None) -> Axes:
    """Draws a classifier, a `ChannelPQC` or what `circuits.qcnn` returns.

    A box is named by its parameters, and a dot marks a qubit that only controls it.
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
    size = (min(0.75 * width + 2.5, 24), min(0.42 * len(qubits) + 0.4, 24))
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]

    blue, orange, green, purple = colours(4)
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
        name = _name(cell)
        colour = purple if name.startswith("pool") else blue
        ax.plot(
            [column] * 2,
            [min(cell.qubits), max(cell.qubits)],
            color=colour,
            linewidth=2.5,
            zorder=2,
        )
        for row in cell.qubits:
            if cell.active >> row & 1:
                corner = column - 0.32, row - 0.22
                ax.add_patch(
                    FancyBboxPatch(corner, 0.64, 0.44, "round,pad=0.06", color=colour, zorder=3)
                )
                ax.text(column, row, name, color="white", size=7.5, ha="center", va="center")
            else:
                ax.plot(column, row, "o", color="black", markersize=6, zorder=3)
    ax.set(xlim=(-1, width + 1.6), ylim=(len(qubits) - 0.4, -0.6))
    ax.axis("off")
    return ax


def _name(cell: Cell) -> str:
    """`conv 1` for the symbols `conv0_…`, the stem of any others, or `U` for fixed gates."""
    turning = [factor for factor in cell.factors if factor.exponent is not None]
    # A cell also takes in the single-qubit gates that begin the next.
    exponents: list[Any] = [
        one.exponent for one in [f for f in turning if len(f.qubits) > 1] or turning[:1]
    ]
    names = (symbol.name for one in exponents for symbol in sorted(one.free_symbols, key=str))
    stems = (
        f"{ours[1]} {int(ours[2]) + 1}"
        if (ours := re.match(r"(conv|pool)(\d+)_", name))
        else literal(name.rstrip("0123456789_")[:7])
        for name in names
    )
    return "\n".join([*dict.fromkeys(stems)][:2]) or "U"
