"""Where parallel work runs: on the local cores, or on a Dask cluster."""

import gc
import importlib
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

import loky

_THREADS = (
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)


@contextmanager
def workers(
    n_jobs: int, module: str, scheduler: str | None = None
) -> Iterator[tuple[Executor, int]]:
    """The workers of a Dask scheduler, or else a process for each core, and their number.

    Local ones have `module` imported, and one thread each, which beats sharing the cores. Unlike
    `multiprocessing`'s, they need no guard in the user's script.
    """
    if scheduler is not None:
        from distributed import Client

        with Client(scheduler, set_as_default=False) as client:
            yield client.get_executor(pure=False), max(sum(client.nthreads().values()), 1)
        return
    count = max(min(loky.cpu_count(), n_jobs), 1)
    pool = loky.ProcessPoolExecutor(
        count, initializer=_start, initargs=(module, os.getpid()), env=dict.fromkeys(_THREADS, "1")
    )
    try:
        if n_jobs:
            pool.submit(int)
        yield pool, count
        pool.shutdown()
    finally:
        pool.shutdown(kill_workers=True)


def _start(module: str, parent: int) -> None:
    # TensorFlow's C++ logs ignore every setting. Errors still come back as exceptions.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    importlib.import_module(module)
    # Every full collection would otherwise walk the million objects of these libraries.
    gc.freeze()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
