"""Runs a grid of settings in parallel, stores each run as it ends, and resumes where it stopped."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from tfq_qcnn.datasets import Examples
from tfq_qcnn.files import PathLike, atomic, check_absent, write_table
from tfq_qcnn.studies.runs import Result, Run, perform, task_examples
from tfq_qcnn.studies.settings import validated
from tfq_qcnn.workers import local_workers

_LEADING = ["task", "head", "n_attention", "seed"]


def expand(grids: Sequence[Mapping[str, Any]], origin: PathLike = "The study") -> list[Run]:
    """A run for every combination within each grid, in which a list gives the values to try."""
    runs = []
    for grid in grids:
        values = [
            value if isinstance(value, (list, tuple, range)) else [value] for value in grid.values()
        ]
        for combination in itertools.product(*values):
            run = validated(Run, dict(zip(grid, combination)), origin)
            # These heads ignore the channels, so one run stands for every number of them.
            runs.append(
                run.model_copy(update={"n_attention": 0}) if run.head in ("plain", "dense") else run
            )
    return list(dict.fromkeys(runs))


class Study:
    """A list of runs and the folder that holds their results."""

    def __init__(self, runs: Sequence[Run], out: PathLike, *, overwrite: bool = False) -> None:
        self.runs, self.out = list(runs), Path(out)
        self._examples: dict[tuple[str, int], dict[str, Examples]] = {}
        manifest, names = self.out / "runs" / "index.json", [run.name for run in self.runs]
        # The same runs, or more of them, extend the table. Any others would replace it.
        if not (manifest.exists() and set(json.loads(manifest.read_text())) <= set(names)):
            check_absent([self.out / name for name in REPORTS], overwrite)
        with atomic(manifest) as scratch:
            scratch.write_text(json.dumps(names))

    def examples(self, task: str, n_qubits: int) -> dict[str, Examples]:
        """A task's examples, computed once."""
        if (task, n_qubits) not in self._examples:
            self._examples[task, n_qubits] = task_examples(task, n_qubits)
        return self._examples[task, n_qubits]

    def result(self, run: Run) -> Result:
        """The stored result of a finished run."""
        return Result.load(self._path(run))

    def _path(self, run: Run) -> Path:
        return self.out / "runs" / f"{run.name}.npz"

    def run(self) -> pd.DataFrame:
        """Performs the runs that are not yet stored, and writes and returns `results.csv`."""
        pending = [run for run in self.runs if not self._path(run).exists()]
        failures: dict[Run, BaseException] = {}
        total, done = len(self.runs), len(self.runs) - len(pending)
        with (
            local_workers(len(pending), "tfq_qcnn.models") as (pool, n_workers),
            tqdm(total=total, initial=done, unit="run") as bar,
        ):
            for run, future in self._as_finished(pool, pending, 2 * n_workers):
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
            table = table[[*dict.fromkeys([*_LEADING, *scores, *table])]]
            write_table(table, self.out / "results.csv")
        if failures:
            lines = [f"{run.name}: {error}" for run, error in failures.items()]
            raise RuntimeError(
                "\n".join(
                    [f"{len(failures)} of {total} runs failed; the rest are stored.", *lines[:5]]
                )
            )
        return table

    def _as_finished(
        self, pool: Executor, runs: list[Run], most: int
    ) -> Iterator[tuple[Run, Future[Any]]]:
        """Keeps only a few runs in flight, so that memory does not grow with the study."""
        waiting = iter(runs)
        flying: dict[Future[Any], Run] = {}
        while True:
            for run in itertools.islice(waiting, most - len(flying)):
                flying[pool.submit(perform, run, self.examples(run.task, run.n_qubits))] = run
            if not flying:
                return
            for future in wait(flying, return_when=FIRST_COMPLETED).done:
                yield flying.pop(future), future

    def _store(self, run: Run, result: Result, model: bytes) -> None:
        with atomic(self.out / "models" / f"{run.name}.keras") as scratch:
            scratch.write_bytes(model)
        # The result comes last, since it is what marks the run as done.
        result.save(self._path(run))


REPORTS = ("results.csv", "report.html", "figures")
