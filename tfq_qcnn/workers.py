"""Where parallel work runs: on the local cores, or on a Dask cluster."""

import functools
import gc
import importlib
import itertools
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import loky

from tfq_qcnn.checks import memory_limit

Key = TypeVar("Key")
Result = TypeVar("Result")

_THREADS = (
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
)
_PATIENCE = 120
"""The seconds for which a cluster may be without any worker."""
_IDLE_SECONDS = 300

_early: dict[str, loky.ProcessPoolExecutor] = {}
"""The worker of a `head_start`, under its module, until it is taken over."""


class Processes(futures.ThreadPoolExecutor):
    """Processes of one thread each, which beats sharing the cores, and needs no `__main__` guard.

    Each has a pool of its own, so that its death costs no other job. Its own job is tried again.
    """

    def __init__(self, count: int, module: str, idle_seconds: float | None = None) -> None:
        """Each imports `module` at once, and after `idle_seconds` ends until it is needed."""
        super().__init__(count)
        self._idle_seconds = idle_seconds
        self.capacity = lambda: count
        self._module, self._pools = module, list[loky.ProcessPoolExecutor]()
        self._idle: queue.SimpleQueue[loky.ProcessPoolExecutor] = queue.SimpleQueue()
        for _ in range(count):
            self._idle.put(self._started())

    def _started(self) -> loky.ProcessPoolExecutor:
        pool = _early.pop(self._module, None) or _worker(self._module, self._idle_seconds)
        self._pools.append(pool)
        return pool

    def submit(
        self, function: Callable[..., Result], /, *args: object, **kwargs: object
    ) -> futures.Future[Result]:
        def run() -> Result:
            pool = self._idle.get()
            try:
                for _ in range(2):
                    try:
                        return pool.submit(function, *args, **kwargs).result()
                    except loky.BrokenProcessPool:
                        pool = self._started()
                raise RuntimeError("Its worker died twice, perhaps for want of memory.")
            finally:
                self._idle.put(pool)

        return super().submit(run)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        super().shutdown(wait=False, cancel_futures=True)
        for pool in self._pools:
            pool.shutdown(kill_workers=True)


def _worker(module: str, idle_seconds: float | None = None) -> loky.ProcessPoolExecutor:
    """A pool of one process, which is already importing `module`."""
    arguments, threads = (module, os.getpid()), dict.fromkeys(_THREADS, "1")
    pool = loky.ProcessPoolExecutor(
        1, timeout=idle_seconds, initializer=_start, initargs=arguments, env=threads
    )
    pool.submit(int)
    return pool


@contextmanager
def head_start(module: str, scheduler: str | None) -> Iterator[None]:
    """Lets one local worker import `module` while this process does, for `workers` to take over."""
    if scheduler is None and module not in sys.modules:
        _early[module] = _worker(module)
    try:
        yield
    finally:
        if unused := _early.pop(module, None):
            unused.shutdown(kill_workers=True)


@functools.cache
def _solvers(process: int) -> Processes:
    """Those of one `process`, since a fork cannot use its parent's."""
    return Processes(loky.cpu_count(), "tfq_qcnn.physics.solve", _IDLE_SECONDS)


@contextmanager
def solving_pool() -> Iterator[futures.Executor]:
    """The local workers that find ground states. They are kept from one sweep to the next."""
    try:
        yield _solvers(os.getpid())
    except BaseException:
        _stop_solvers()
        raise


def _stop_solvers() -> None:
    """After Ctrl-C or an error, no job of one sweep may hold up the next."""
    if _solvers.cache_info().currsize:
        pool = _solvers(os.getpid())
        _solvers.cache_clear()
        pool.shutdown()


@contextmanager
def in_background(solve: Callable[[], Result] | None) -> Iterator[futures.Future[Result] | None]:
    """Does any such work in a thread, which an error in the block does not wait for."""
    if solve is None:
        yield None
        return
    future = futures.Future[Result]()

    def run() -> None:
        try:
            future.set_result(solve())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        yield future
    except BaseException:
        _stop_solvers()
        raise


def cluster(scheduler: str | None) -> AbstractContextManager[futures.Executor | None]:
    """The executor of a Dask scheduler, or `None`, with which the solvers choose their own."""
    return workers(0, "", scheduler) if scheduler else nullcontext()


@contextmanager
def workers(
    n_jobs: int, module: str, scheduler: str | None = None, *, bytes_each: int = 0
) -> Iterator[futures.Executor]:
    """The workers of a Dask scheduler, or as many local ones as cores and memory allow."""
    if scheduler is None:
        count = min(loky.cpu_count(), n_jobs)
        if bytes_each * count > 2**28:
            count = min(count, memory_limit() // bytes_each)
        with Processes(max(count, 1), module) as pool:
            yield pool
        return
    from distributed import Client

    with Client(scheduler, set_as_default=False) as client:
        seen = time.monotonic()

        def capacity() -> int:
            nonlocal seen
            count = sum(client.nthreads().values()) if client.status == "running" else None
            seen = time.monotonic() if count else seen
            if count is None or time.monotonic() > seen + _PATIENCE:
                raise ConnectionError(f"The scheduler at {scheduler} is lost, or has no workers.")
            return count

        executor = client.get_executor(pure=False)
        executor.capacity = capacity
        yield executor


def as_finished(
    pool: Any, jobs: Iterable[tuple[Key, Callable[[], Result]]]
) -> Iterator[tuple[Key, futures.Future[Result]]]:
    """Runs `(key, job)` pairs, a few at a time so that memory does not grow with their number."""
    waiting, flying = iter(jobs), dict[futures.Future[Result], Key]()
    while True:
        # Asking again and again gives work to those who join late.
        room = 2 * max(pool.capacity(), 1) - len(flying)
        flying |= {pool.submit(job): key for key, job in itertools.islice(waiting, max(room, 0))}
        if not flying:
            return
        for future in futures.wait(flying, 1, futures.FIRST_COMPLETED).done:
            yield flying.pop(future), future


def _start(module: str, parent: int) -> None:
    # TensorFlow's C++ logs ignore every setting. Errors still come back as exceptions.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    # Every full collection would otherwise walk the million objects of these libraries.
    gc.disable()
    importlib.import_module(module)
    gc.freeze()
    gc.enable()


def _end_with(parent: int) -> None:
    """A parent that is killed cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
