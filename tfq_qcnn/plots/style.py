"""Colours and axes that all figures share."""

import re

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
_PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555"]


def colours(count: int) -> np.ndarray:
    """`count` different RGB colours."""
    if count > len(_PALETTE):
        return plt.get_cmap("turbo")(np.linspace(0, 1, count))[:, :3]
    return to_rgba_array(_PALETTE)[:count, :3]


def axes(ax: Axes | None) -> Axes:
    """The given axes or new ones, without the top and right frame."""
    ax = ax or plt.subplots(figsize=(5, 3.8), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes) -> None:
    """Names the lines, beside the axes if so many would hide them."""
    crowded = len(ax.get_legend_handles_labels()[1]) > 4
    anchor = (1, 0.5) if crowded else None
    ax.legend(
        frameon=False,
        fontsize="small",
        loc="center left" if crowded else "best",
        bbox_to_anchor=anchor,
    )


def literal(text: str) -> str:
    """Users' text, which Matplotlib must not read as a formula."""
    return text.replace("$", r"\$")


def symbol(name: str) -> str:
    """A coupling's name, typeset if it is a letter with at most a subscript."""
    parts = re.fullmatch(
        r"([A-Za-z]|delta|kappa|alpha|beta|gamma|lambda|mu)(?:_([A-Za-z0-9]+))?", name
    )
    if not parts:
        return literal(name)
    letter = parts[1] if len(parts[1]) == 1 else "\\" + parts[1]
    return f"${letter}_{{{parts[2]}}}$" if parts[2] else f"${letter}$"
