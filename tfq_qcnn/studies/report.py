"""One self-contained HTML page of tables and figures."""

import base64
import html
from collections.abc import Mapping
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_DPI = 200
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem 1.5rem .25rem 0; text-align: left; border-bottom: 1px solid #ddd }
img { max-width: 100% }
"""


def save_and_close(drawn: Axes | Figure, path: Path) -> None:
    """Saves the figure of something that pyplot drew, and lets pyplot forget it."""
    figure = drawn.figure
    assert isinstance(figure, Figure)
    save_figure(figure, path)
    plt.close(figure)


def save_figure(figure: Figure, path: Path) -> None:
    """Writes a figure as `path.png` and `path.pdf`."""
    path.parent.mkdir(exist_ok=True)
    # Each file would otherwise lay the figure out again, and draw it once more to find its edges.
    figure.set_dpi(_DPI)
    figure.draw_without_rendering()
    figure.set_layout_engine(None)
    edges = figure.get_tightbbox().padded(0.1)
    # Journals refuse Matplotlib's default Type 3 fonts.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        for suffix in (".png", ".pdf"):
            figure.savefig(path.with_suffix(suffix), dpi=_DPI, bbox_inches=edges)


def write_report(
    out: Path,
    title: str,
    text: str,
    tables: Mapping[str, pd.DataFrame],
    figures: Mapping[str, tuple[str, Figure]],
) -> None:
    """Writes `report.html`, and each `(caption, figure)` as `figures/NAME.png` and `.pdf`."""
    parts = [f"<h1>{html.escape(title)}</h1>", f"<p>{html.escape(text)}</p>"]
    for caption, table in tables.items():
        parts += [
            f"<h2>{html.escape(caption)}</h2>",
            table.to_html(index=False, border=0, na_rep=""),
        ]
    for name, (caption, figure) in figures.items():
        save_figure(figure, out / "figures" / name)
        image = base64.b64encode((out / "figures" / f"{name}.png").read_bytes()).decode()
        caption, width = html.escape(caption), round(96 * figure.get_figwidth())
        parts += [
            f"<h2>{caption}</h2>",
            f'<img alt="{caption}" width="{width}" src="data:image/png;base64,{image}">',
        ]
    head = f'<meta charset="utf-8"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
    (out / "report.html").write_text(
        "\n".join(['<!doctype html><html lang="en">', head, *parts]), "utf-8"
    )
