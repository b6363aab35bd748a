"""The `tfq-qcnn` command: arguments and printing."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfq_qcnn import studies


def _reproduce(options: argparse.Namespace) -> None:
    results = studies.reproduce(
        options.out, seeds=options.seeds, recipe=options.recipe, overwrite=options.overwrite
    )
    for title, table in studies.comparison(results).items():
        print(f"\n{title}\n{table.to_string(index=False)}")
    print(f"\nFigures and tables: {options.out / 'report.html'}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfq-qcnn", description="Quantum convolutional neural networks with channel attention."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    reproduce = commands.add_parser("reproduce", help="run the experiments of the paper")
    reproduce.set_defaults(run=_reproduce)
    reproduce.add_argument("--out", type=Path, default="results", help="folder (default: results)")
    reproduce.add_argument("--seeds", type=int, default=10, help="random starts (default: 10)")
    reproduce.add_argument("--recipe", choices=["paper"], default="paper")
    reproduce.add_argument("--overwrite", action="store_true", help="replace existing results")
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command. A fault in the input ends it with a message and status 1."""
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        sys.exit(f"tfq-qcnn: {error}")
    except KeyboardInterrupt:
        print("tfq-qcnn: interrupted. What was finished is stored.", file=sys.stderr)
        sys.exit(130)
