"""`python -m benchmarks --peers PYTHON [SUITE ...]` prints each suite's tables as Markdown."""

import argparse
import importlib
import math

SUITES = {
    "steps": "peers",
    "processors": "peers",
    "uploads": "peers",
    "interfaces": "peers",
    "fit": "peers",
    "densities": "peers",
    "memory": "peers",
    "ground_states": "physics",
    "dmrg": "physics",
    "large_bonds": "physics",
    "workers": "commands",
    "rydberg": "commands",
    "data": "paths",
    "instrument": "paths",
    "measured": "measured_paths",
    "models": "model_paths",
    "hardware": "paths",
    "limits": "paths",
    "commands": "commands",
    "reproduce": "commands",
}


def cell(value):
    if isinstance(value, str):
        return value
    if math.isnan(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def show(title, table):
    rows = [table.columns, ["---"] * table.shape[1], *(map(cell, row) for row in table.values)]
    print(f"\n{title}\n", *(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' Python")
    parser.add_argument("suites", nargs="*", default=list(SUITES), help=", ".join(SUITES))
    options = parser.parse_args()
    for suite in options.suites:
        module = importlib.import_module(f"benchmarks.{SUITES[suite]}")
        for title, table in getattr(module, suite)(options.peers):
            show(title, table)
