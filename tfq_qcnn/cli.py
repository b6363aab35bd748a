"""The `tfq-qcnn` command: arguments and printing."""

import argparse
import contextlib
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tfq_qcnn import studies

_MOST_ROWS = 20


@contextlib.contextmanager
def _without_native_logs() -> Iterator[None]:
    """Drops what TensorFlow's C++ writes to standard error, some of which no setting stops."""
    python_errors, kept = sys.stderr, os.dup(2)
    with (
        open(os.devnull, "w") as nowhere,
        open(kept, "w", buffering=1, errors="replace") as terminal,
    ):
        os.dup2(nowhere.fileno(), 2)
        sys.stderr = terminal
        try:
            yield
        finally:
            os.dup2(kept, 2)
            sys.stderr = python_errors


def _head_start(scheduler: str | None) -> contextlib.AbstractContextManager[None]:
    """A study takes seconds to import TensorFlow, in which a second core can start on that too."""
    from tfq_qcnn.workers import head_start

    return head_start("tfq_qcnn.studies.records", scheduler)


def _reproduce(**options: Any) -> None:
    with _head_start(options["scheduler"]):
        results = studies.reproduce(**options)
    for title, table in studies.comparison(results).items():
        print(f"\n{title}\n{table.to_string(index=False)}")
    print(f"\nFigures and tables: {options['out'] / 'report.html'}")


def _study(**options: Any) -> None:
    with _head_start(options["scheduler"]):
        results = studies.study(**options)
    print(studies.summary(results).to_string(index=False))
    if len(found := studies.boundaries(options["out"])):
        print(f"\n{found.to_string(index=False)}")
    print(f"\nFigures and tables: {options['out'] / 'report.html'}")


def _discover(**options: Any) -> None:
    found = studies.discover(**options)
    print(found.phases.to_string(index=False))
    _print_boundaries(options["out"])
    for doubt in found.doubts:
        print(f"\nNOTE: {doubt}")
    print(f"\nDiagram and tables: {options['out']}")


def _train(**options: Any) -> None:
    metrics = studies.train(**options)
    for finding in metrics.pop("findings", ()):
        print(f"WARNING: {finding}")
    for doubt in metrics.pop("doubts", ()):
        print(f"NOTE: {doubt}")
    for name, value in metrics.items():
        print(f"{name}: {value:.4f}" if isinstance(value, float) else f"{name}: {value}")
    _print_boundaries(options["out"])
    print(f"\nModel, tables and figures: {options['out']}")


def _print_boundaries(out: Path) -> None:
    """The few that a line has. Those of a plane are left to the diagram."""
    import pandas as pd

    if not (out / "boundaries.csv").exists():
        return
    table = pd.read_csv(out / "boundaries.csv")
    varied = [name for name in table if f"{name} from" in table]
    if 0 < len(table) <= _MOST_ROWS:
        shown = table.filter([*varied, "uncertainty", "from", "to", "kind"])
        print(f"\n{shown.to_string(index=False)}")


def _predict(out: Path | None, overwrite: bool, **options: Any) -> None:
    from tfq_qcnn.io import check_absent
    from tfq_qcnn.io.tables import write_sheet

    check_absent([out] if out else [], overwrite)
    write_sheet(studies.predict(**options), out)


def _plan(**options: Any) -> None:
    print(studies.plan(**options))
    print(f"Table, figure, circuits and models: {options['out']}")


def _export(**options: Any) -> None:
    studies.export(**options)


def _offset(text: str) -> int | tuple[int, ...]:
    numbers = tuple(map(int, text.split(",")))
    return numbers if len(numbers) > 1 else numbers[0]


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfq-qcnn",
        description="Phase diagrams, and quantum circuits that recognise the phases.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Any, description: str) -> Any:
        sub = commands.add_parser(run.__name__[1:], help=description, description=description)
        sub.set_defaults(run=run)
        sub.add_argument("--overwrite", action="store_true", help="replace existing results")
        if run in (_reproduce, _study, _discover, _train):
            place = "a Dask scheduler, in place of the local cores"
            sub.add_argument("--scheduler", metavar="ADDRESS", help=place)
        return sub.add_argument

    add = command(_reproduce, "run the experiments of the paper")
    add("--out", type=Path, default="results", help="folder for the results (default: results)")
    add("--seeds", type=int, default=10, help="random starts for each model (default: 10)")
    add("--recipe", choices=["paper", "best"], default="paper", help="(default: paper)")

    add = command(_study, "run a grid of settings and seeds, or resume one")
    add("grids", type=Path, metavar="study", help="a TOML file")
    add("--out", type=Path, default="results", help="folder for the results (default: results)")

    add = command(_discover, "find and name the phases of a problem file, and draw their diagram")
    add("problem", type=Path, help="a TOML file")
    add("--out", type=Path, required=True, help="folder for the diagram and tables")

    add = command(_train, "find the phases of a problem file, and train a circuit that tells them")
    add("problem", type=Path, help="a TOML file")
    add("--out", type=Path, required=True, help="folder for the model, tables and figures")
    add("--seeds", type=int, default=3, help="models that give a boundary's spread (default: 3)")

    add = command(_predict, "classify states, couplings, a table or measurements")
    add("model", type=Path, help="a .keras file")
    add("--states", type=Path, help="an .npy or .npz file of states")
    add(
        "--qubit-order",
        choices=["cirq", "qiskit"],
        help="the order of their amplitudes, or of the bits of counts and snapshots",
    )
    add("--couplings", type=Path, help="a CSV file of couplings to solve, or of those of --shadows")
    add("--table", type=Path, help="a CSV file with the columns that the model learnt from")
    add("--counts", type=Path, nargs="+", help="CSV or JSON files of the exported circuit's counts")
    add("--length", type=int, help="the length of the chain that it was exported for")
    add("--offset", type=_offset, help="the one offset that every input was measured at")
    add("--shadows", type=Path, nargs="+", help="files of shadows or snapshots, as they were saved")
    add("--basis", choices=["X", "Y", "Z"], help="the basis of bit strings (default: Z)")
    add("--coding", help="bits, inverted (1 is the ground state), spins, or XYZ for digits 0 to 5")
    add(
        "--readout-error",
        type=float,
        nargs="+",
        metavar="CHANCE",
        help="corrects for misreading: one chance, or those for ground and for excited",
    )
    add("--copies", type=int, help="the copies of the system in each shot")
    add("--postselect", action="store_true", help="drop the shots in which an atom is missing")
    add("--as-listed", action="store_true", help="take the sites in the order of the file")
    add("--parameters", nargs="+", metavar="NAME", help="which numbers in the files are couplings")
    add("--lattice", type=int, nargs=2, metavar=("ROWS", "COLUMNS"), help="the sites of a lattice")
    add(
        "--periodic",
        action=argparse.BooleanOptionalAction,
        help="whether those states or records are of a ring (default: as in training)",
    )
    add("--margin", type=int, help="the sites to leave out at each of their ends")
    add("--shots", type=int, help="measure this many times")
    add("--confidence", type=float, help="stop earlier, once a class is this probable")
    add("--processor", metavar="NAME", help="run on a noisy virtual processor, such as rainbow")
    add("--layers", type=int, help="layers of state preparation there (default: 2)")
    add("--out", type=Path, help="a CSV file (default: standard output)")

    add = command(_plan, "find which circuit to run on a chain, and how many shots it needs")
    add("model", type=Path, help="a .keras file of a model of windows")
    add("--length", type=int, required=True, help="the number of qubits in the chain")
    add("--error", type=float, default=0.01, help="the share of wrong answers (default: 0.01)")
    add(
        "--readout-error",
        type=float,
        nargs="+",
        default=0.0,
        metavar="CHANCE",
        help="the chance of misreading a bit, or those for a 0 and for a 1",
    )
    add("--gate-error", type=float, default=0.0, help="the chance of an error after a CZ gate")
    add("--margin", type=int, help="the sites to leave out at each end")
    add("--data", type=Path, help="a saved data set to plan for (default: the training examples)")
    add("--out", type=Path, required=True, help="folder for the table, figure and circuits")

    add = command(_export, "write a SavedModel, or the trained circuit")
    add("model", type=Path, help="a .keras file")
    add("--format", choices=["savedmodel", "cirq", "qasm"], default="savedmodel")
    add("--processor", metavar="NAME", help="compile the circuit for a virtual processor")
    add("--length", type=int, help="repeat the circuit along a chain, in a file for each offset")
    add("--lattice", type=int, nargs=2, metavar=("ROWS", "COLUMNS"), help="or tile it over a grid")
    add("--margin", type=int, help="the sites to leave out at each end")
    add("--offset", type=_offset, help="write only this offset's circuit: 0, or 0,1 on a grid")
    add("--out", type=Path, required=True, help="the folder or file to write")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command. A fault in the input ends it with a message and status 1."""
    options = vars(_parser().parse_args(arguments))
    try:
        with _without_native_logs(), warnings.catch_warnings():
            # These concern the libraries' own code, which a user of the command cannot change.
            warnings.simplefilter("ignore", FutureWarning)
            warnings.filterwarnings("ignore", module="loky")
            options.pop("run")(**options)
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        sys.exit(f"tfq-qcnn: {error}")
    except KeyboardInterrupt:
        print("tfq-qcnn: interrupted. What was finished is stored.", file=sys.stderr)
        sys.exit(130)
