"""Phase diagrams and cuts through them, with the reference boundaries."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import scipy.spatial
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon

from tfq_qcnn.checks import Array, check_choice
from tfq_qcnn.datasets import Examples
from tfq_qcnn.phases import readings
from tfq_qcnn.phases.charts import TRIANGLE, Chart
from tfq_qcnn.plots.style import axes, colours, literal, symbol

_PIXELS = 600
_MOST_CHANNELS = 8


def phase_diagram(
    model: Any,
    examples: Examples,
    *,
    trained_on: Examples | None = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Predicted phases over a line, a plane or a triangle. Dashes mark the reference boundaries.

    Args:
        model: A classifier, its probabilities for `examples`, or `None` for the reference itself.
        examples: Ground states, with their couplings.
        trained_on: Examples to mark with dots.
        legend: Whether to name the colours.
        ax: Where to draw.
    """
    ax, chart = axes(ax), Chart.of(examples)
    if model is None:
        values, names = np.eye(len(examples.classes))[examples.labels], examples.classes
    else:
        values, names = readings.predictions(model, examples)
    _draw(ax, chart, examples, values, exact=model is None)
    if trained_on is not None:
        marks = trained_on.couplings @ chart.forward
        height = marks[:, 1] if marks.shape[1] == 2 else np.full(len(marks), -0.04)
        ax.scatter(
            marks[:, 0],
            height,
            s=9 if len(marks) < 200 else 3,
            c="white",
            edgecolors="black",
            linewidths=0.5,
            clip_on=False,
            zorder=4,
        )
    if legend:
        _legend(ax, names, loc="upper center", bbox_to_anchor=(0.5, -0.16))
    return ax


def line_cut(
    models: Mapping[str, Any],
    examples: Examples,
    phase: str,
    *,
    styles: Mapping[str, dict[str, Any]] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each model's probability of one phase along a line. Dashes mark the reference boundaries.

    Args:
        models: A classifier, or its probabilities for `examples`, under each name.
        examples: Ground states along a line.
        phase: The class to show.
        styles: Matplotlib line options under the same names.
        ax: Where to draw.
    """
    ax, chart = axes(ax), Chart.of(examples)
    if chart.points.shape[1] != 1:
        raise ValueError("Expected examples along a line, but they fill a plane.")
    order = np.argsort(chart.points[:, 0])
    for (name, model), colour in zip(models.items(), colours(len(models))):
        values, names = readings.predictions(model, examples)
        check_choice("phase", phase, names)
        style = {"color": colour, **(styles or {}).get(name, {})}
        ax.plot(
            chart.points[order, 0], values[order, names.index(phase)], label=literal(name), **style
        )
    _frame_line(ax, chart, examples)
    ax.set_ylabel(f"P({literal(phase)})")
    ax.legend(frameon=False, fontsize="small")
    return ax


def channels(model: Any, examples: Examples) -> Figure:
    """For the eight likeliest channels: weight, probability and classes over the phase diagram."""
    chart, found = Chart.of(examples), readings.channels(model, examples.states)
    names = readings.predictions(model, examples)[1]
    shown = np.sort(np.argsort(-found.probabilities.mean(axis=0))[:_MOST_CHANNELS])
    size = (max(3.2 * len(shown), 5), 6.2)
    figure, grid = plt.subplots(2, len(shown), figsize=size, squeeze=False, layout="constrained")
    for channel, (top, bottom) in zip(shown, grid.T):
        _draw(axes(top), chart, examples, found.probabilities[:, [channel]])
        _draw(axes(bottom), chart, examples, found.distributions[:, channel, : len(names)])
        bits = np.binary_repr(channel, len(model.quantum.attention_qubits))
        weight = "" if found.weights is None else f", weight {found.weights[channel]:.2f}"
        top.set_title(f"Channel {bits}{weight}", pad=16)
        bottom.set_title("Outcomes within it", pad=16)
    if chart.points.shape[1] == 2:
        figure.colorbar(
            grid[0, 0].images[0], ax=grid[0], label="probability of the channel", shrink=0.8
        )
    _legend(figure, names, loc="outside lower center")
    return figure


def _legend(where: Axes | Figure, names: Sequence[str], **place: Any) -> None:
    patches = [
        Patch(color=tuple(c), label=literal(name)) for name, c in zip(names, colours(len(names)))
    ]
    where.legend(
        handles=patches, ncols=min(len(names), 3), frameon=False, fontsize="small", **place
    )


def _draw(ax: Axes, chart: Chart, examples: Examples, values: Array, exact: bool = False) -> None:
    """Draws `values (count, classes)` as a mix of class colours, or one column in greys."""
    palette = colours(values.shape[1]) if values.shape[1] > 1 else np.zeros((1, 3))
    if chart.points.shape[1] == 1:
        order = np.argsort(chart.points[:, 0])
        for column, colour in zip(values.T, palette):
            ax.plot(chart.points[order, 0], column[order], color=colour)
        ax.set_ylabel("probability")
        _frame_line(ax, chart, examples)
        return

    is_triangle = len(chart.names) == 3
    corners = TRIANGLE if is_triangle else chart.points
    low, high = corners.min(axis=0), corners.max(axis=0)
    x, y = np.linspace(low, high, _PIXELS).T
    pixels = np.stack(np.meshgrid(x, y), -1)
    phases = _reference(chart, examples, pixels)
    nearest = scipy.spatial.KDTree(chart.points / (high - low)).query(pixels / (high - low))[1]
    shown = np.eye(values.shape[1])[phases] if exact and phases.max() >= 0 else values[nearest]
    # What no class claims shows as white.
    image = (1 - shown @ (1 - palette)).clip(0, 1) if values.shape[1] > 1 else shown[..., 0]
    extent = (low[0], high[0], low[1], high[1])
    artist = ax.imshow(image, "Greys", vmin=0, vmax=1, origin="lower", extent=extent, aspect="auto")
    # One line for each pair of phases, or the dashes of two outlines would fill each other's gaps.
    for later in range(1, phases.max() + 1):
        sides: Any = np.ma.masked_array(phases == later, (phases < 0) | (phases > later))
        if sides.any() and not sides.all():
            ax.contour(x, y, sides, [0.5], colors="black", linewidths=1.2, linestyles="dashed")
    if not is_triangle:
        ax.set(xlabel=symbol(chart.names[0]), ylabel=symbol(chart.names[1]))
        return
    outline = Polygon(TRIANGLE, fill=False, linewidth=0.8, clip_on=False)
    ax.add_patch(outline)
    artist.set_clip_path(outline)
    total = chart.couplings(TRIANGLE)[0] @ (np.ptp(examples.couplings, axis=0) > 1e-12)
    for name, corner, offset in zip(chart.names, TRIANGLE, ((8, -13), (-8, -13), (0, 5))):
        ax.annotate(
            f"{symbol(name)} = {total:g}", corner, offset, textcoords="offset points", ha="center"
        )
    ax.set(aspect="equal", ylim=(-0.02, 0.95))
    ax.axis("off")


def _frame_line(ax: Axes, chart: Chart, examples: Examples) -> None:
    x = np.linspace(chart.points.min(), chart.points.max(), 4 * _PIXELS)
    phases = _reference(chart, examples, x[:, None])
    for place in x[1:][(phases[1:] != phases[:-1]) & (np.minimum(phases[1:], phases[:-1]) >= 0)]:
        ax.axvline(place, color="black", linewidth=1, linestyle="dashed")
    ax.set(xlabel=symbol(chart.names[0]), ylim=(-0.04, 1.04))


def _reference(chart: Chart, examples: Examples, points: Array) -> Array:
    assert examples.family is not None
    return examples.family.phase(chart.couplings(points))
