"""Runs a grid of settings in parallel, stores each run as it ends, and resumes where it stopped."""

import functools
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from tfq_qcnn.datasets import Dataset, Examples, load
from tfq_qcnn.io import PathLike, atomic, check_absent
from tfq_qcnn.io.tables import write_sheet
from tfq_qcnn.studies.runs import Result, Run, perform, task_data
from tfq_qcnn.studies.settings import validated
from tfq_qcnn.workers import workers

MOST_RUNS = 100_000
REPORTS = ("results.csv", "summary.csv", "report.html", "figures")

_LEADING = ["task", "head", "n_attention", "seed"]
_COUNTS = ("shots", "batch_size", "patience")
_OPTIONAL = (*_COUNTS, "initial_scale")


def expand(grids: Sequence[Mapping[str, Any]], origin: PathLike = "The study") -> list[Run]:
    """A run for every combination within each grid, in which a list gives the values to try."""
    axes = [
        [v if isinstance(v, (list, tuple, range)) else [v] for v in grid.values()] for grid in grids
    ]
    count = sum(math.prod(map(len, values)) for values in axes)
    if not 0 < count <= MOST_RUNS:
        raise ValueError(f"Expected from 1 to {MOST_RUNS:,} runs, but {origin} has {count:,}.")
    runs = []
    for grid, values in zip(grids, axes):
        for combination in itertools.product(*values):
            # TOML has no null, so false asks for exact probabilities or for the full batch.
            given = {
                k: None if v is False and k in _OPTIONAL else v for k, v in zip(grid, combination)
            }
            run = validated(Run, given, origin)
            # These heads ignore the channels, so one run stands for every number of them.
            runs.append(
                run.model_copy(update={"n_attention": 0}) if run.head in ("plain", "dense") else run
            )
    return list(dict.fromkeys(runs))


class Study:
    """A list of runs and the folder that holds their results."""

    def __init__(self, runs: Sequence[Run], out: PathLike, *, overwrite: bool = False) -> None:
        self.runs, self.out = list(runs), Path(out)
        manifest, names = self.out / "runs" / "index.json", [run.name for run in self.runs]
        # The same runs, or more of them, extend the table. Any others would replace it.
        if not (manifest.exists() and set(json.loads(manifest.read_text())) <= set(names)):
            check_absent([self.out / name for name in REPORTS], overwrite)
        with atomic(manifest) as scratch:
            scratch.write_text(json.dumps(names))
        self.examples = functools.lru_cache(maxsize=2)(self._examples)

    def _examples(self, name: str) -> dict[str, Examples]:
        data, cut = (load(self.out / "data" / f"{name}{part}.npz") for part in ("", "-cut"))
        return {"train": data.train, "test": data.test, "cut": cut.test}

    def _prepare(self, run: Run, executor: Executor | None) -> None:
        """Finds and stores the run's ground states, unless another run has."""
        data_path, cut_path = (
            self.out / "data" / f"{run.data_name}{part}.npz" for part in ("", "-cut")
        )
        if not cut_path.exists():
            data, cut = task_data(run, executor)
            data.save(data_path, overwrite=True)
            Dataset(cut[:0], cut).save(cut_path)

    def result(self, run: Run) -> Result:
        """The stored result of a finished run."""
        return Result.load(self._path(run))

    def _path(self, run: Run) -> Path:
        return self.out / "runs" / f"{run.name}.npz"

    def run(self, scheduler: str | None = None) -> pd.DataFrame:
        """Performs the runs that are not yet stored, and writes and returns `results.csv`."""
        pending = sorted(
            (run for run in self.runs if not self._path(run).exists()),
            key=lambda run: run.data_name,
        )
        failures: dict[Run, BaseException] = {}
        total, done = len(self.runs), len(self.runs) - len(pending)
        with (
            workers(len(pending), "tfq_qcnn.models", scheduler) as pool,
            tqdm(total=total, initial=done, unit="run") as bar,
        ):
            for run, future in self._as_finished(
                pending, pool, 2 * pool.capacity(), remote=scheduler is not None
            ):
                error = future.exception()
                if error is None:
                    self._store(run, *future.result())
                else:
                    failures[run] = error
                bar.update()
        rows = [
            {
                **run.model_dump(),
                **self.result(run).record["scores"],
                "model": f"models/{run.name}.keras",
            }
            for run in self.runs
            if run not in failures
        ]
        table = pd.DataFrame(rows)
        if rows:
            scores = [name for name in table if name.endswith(("_loss", "_accuracy"))]
            table = table[[*dict.fromkeys([*_LEADING, *scores, *table])]].astype(
                dict.fromkeys(_COUNTS, "Int64")
            )
            write_sheet(table, self.out / "results.csv")
        if failures:
            lines = [f"{run.name}: {error}" for run, error in failures.items()]
            summary = (
                f"{len(failures)} of {total} runs failed. The rest are stored, and the same "
                "command tries these again."
            )
            raise RuntimeError("\n".join([summary, *lines[:5]]))
        return table

    def _as_finished(
        self, runs: list[Run], pool: Executor, most: int, remote: bool
    ) -> Iterator[tuple[Run, Future[Any]]]:
        """Keeps only a few runs in flight, so that memory does not grow with the study."""
        waiting = iter(runs)
        flying: dict[Future[Any], Run] = {}
        while True:
            for run in itertools.islice(waiting, most - len(flying)):
                try:
                    self._prepare(run, pool if remote else None)
                    future = pool.submit(perform, run, self.examples(run.data_name))
                except (ValueError, RuntimeError) as error:
                    future = Future()
                    future.set_exception(error)
                flying[future] = run
            if not flying:
                return
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                yield flying.pop(future), future

    def _store(self, run: Run, result: Result, model: bytes) -> None:
        with atomic(self.out / "models" / f"{run.name}.keras") as scratch:
            scratch.write_bytes(model)
        # The result comes last, since it is what marks the run as done.
        result.save(self._path(run))
