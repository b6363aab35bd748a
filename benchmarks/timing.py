"""Clocks, shared by both environments."""

import json
import resource
import statistics
import sys
import time
from pathlib import Path

import numpy as np


def seconds(function):
    """The time of one call."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def typical(*functions, budget=1.5):
    """Each function's median time. They take turns, so that a busy moment slows all alike."""
    times = [[] for _ in functions]
    end = time.perf_counter() + budget
    while len(times[0]) < 3 or time.perf_counter() < end:
        for function, taken in zip(functions, times):
            taken.append(seconds(function))
    medians = [statistics.median(taken) for taken in times]
    return medians if len(functions) > 1 else medians[0]


def first_and_typical(prepare):
    """Times `prepare()` with the first call of what it returns, which is a loss, then later calls."""
    start = time.perf_counter()
    step = prepare()
    loss = float(step())
    first = time.perf_counter() - start
    return {"loss": loss, "first": first, "time": first if first > 20 else typical(step)}


def serve(jobs):
    """Runs the jobs `name:case.npz` of the command line, and prints their results as JSON."""
    results = []
    for argument in sys.argv[2:]:
        name, path = argument.split(":", 1)
        results.append({**jobs[name](dict(np.load(path))), "memory": peak_memory()})
    print(json.dumps(results))


def peak_memory():
    """The most memory that this process has held, in bytes."""
    status = Path("/proc/self/status")
    if status.exists():
        # Linux's getrusage also counts what the parent held when it started this process.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
