"""`study`: any grid of settings, summarised over its seeds."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import scipy.stats
from matplotlib.figure import Figure

from tfq_qcnn import plots
from tfq_qcnn.io import PathLike
from tfq_qcnn.io.tables import write_sheet
from tfq_qcnn.studies.report import write_report
from tfq_qcnn.studies.running import Study, expand
from tfq_qcnn.studies.runs import Run
from tfq_qcnn.studies.settings import read_toml

_HEAD = ["head", "n_attention"]
_MOST_FIGURES = 12


def study(
    grids: PathLike | Mapping[str, Any],
    out: PathLike,
    *,
    overwrite: bool = False,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Trains a model for every combination of settings, and writes tables and a report to `out`.

    Args:
        grids: A TOML file, or its content: a value or a list of them for each setting. Each table
            in a list `grid` is a grid of its own, on top of those settings.
        out: The folder for the results. Runs that it already holds are not repeated.
        overwrite: Whether the tables and report of another study may be replaced.
        scheduler: The address of a Dask scheduler, in place of the local cores.

    Returns:
        A row a run.
    """
    origin: Any = "the study" if isinstance(grids, Mapping) else grids
    common = dict(grids) if isinstance(grids, Mapping) else read_toml(grids)
    tables = common.pop("grid", [{}])
    if not isinstance(tables, list) or not all(isinstance(table, Mapping) for table in tables):
        raise ValueError(f"Expected each grid of {origin} under a heading [[grid]].")
    job = Study(expand([{**common, **table} for table in tables], origin), out, overwrite=overwrite)
    results = job.run(scheduler)
    means = summary(results)
    write_sheet(means, job.out / "summary.csv")
    text = f"{len(results)} runs. Columns named ± hold half the 95% confidence interval over seeds."
    write_report(job.out, "Study", text, {"Means": means.round(4)}, _figures(results))
    return results


def summary(results: pd.DataFrame) -> pd.DataFrame:
    """Each setting's mean scores over its seeds, and half their 95% confidence intervals."""
    groups = results.groupby([*_HEAD, *_varied(results)], sort=False, dropna=False)
    table = groups.size().to_frame("seeds")
    for score in results.filter(regex="_(loss|accuracy)$"):
        table[score] = groups[score].mean()
        table[f"{score} ±"] = groups[score].sem() * scipy.stats.t.ppf(0.975, table["seeds"] - 1)
    return table.reset_index()


def _varied(results: pd.DataFrame) -> list[str]:
    names = (name for name in Run.model_fields if name not in (*_HEAD, "seed"))
    return [name for name in names if results[name].nunique(dropna=False) > 1]


def _figures(results: pd.DataFrame) -> dict[str, tuple[str, Figure]]:
    """Scores against the setting with most values, in a figure for each value of the others."""
    varied = _varied(results)
    x = max(varied, key=lambda name: results[name].nunique(dropna=False), default="task")
    others = [name for name in varied if name != x]
    figures = {}
    parts = list(results.groupby(others, sort=False, dropna=False)) if others else [((), results)]
    for index, (values, runs) in enumerate(parts[:_MOST_FIGURES]):
        figure = Figure(figsize=(11, 3.8), layout="constrained")
        for ax, score in zip(figure.subplots(1, 2), ("test_accuracy", "test_loss")):
            plots.against(runs, x, score, ax=ax)
        caption = ", ".join([f"Scores against {x}", *map("{} = {}".format, others, values)])
        figures[f"scores{index + 1}"] = caption, figure
    return figures
