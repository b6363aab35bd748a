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


def typical(*functions, budget=1.5, fewest=3):
    """Each function's median time. They take turns, so that a busy moment slows all alike."""
    times = [[] for _ in functions]
    end = time.perf_counter() + budget
    while len(times[0]) < fewest or time.perf_counter() < end:
        for function, taken in zip(functions, times):
            taken.append(seconds(function))
    medians = [statistics.median(taken) for taken in times]
    return medians if len(functions) > 1 else medians[0]


def serve(jobs):
    """Answers each line of standard input with one of JSON.

    The line `name:case.npz` calls `jobs[name](case)`, which returns a function whose result is a
    loss, and calls that once. An empty line times that function again.
    """
    answers, sys.stdout = sys.stdout, sys.stderr
    print("{}", file=answers, flush=True)
    work = None
    for line in map(str.strip, sys.stdin):
        if line:
            name, path = line.split(":", 1)
            work = jobs[name](dict(np.load(path)))
            start = time.perf_counter()
            answer = {"loss": float(work()), "first": time.perf_counter() - start}
        else:
            # The first call after a pause is slow, most of all in JAX.
            taken = seconds(work)
            taken = taken if taken > 10 else typical(work, budget=0.25, fewest=1)
            answer = {"time": taken, "memory": peak_memory()}
        print(json.dumps(answer), file=answers, flush=True)


def peak_memory():
    """The most memory that this process has held, in bytes."""
    status = Path("/proc/self/status")
    if status.exists():
        # Linux's getrusage also counts what the parent held when it started this process.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
