"""Sends circuits to a sampler, so that one job that fails costs no other."""

import warnings
from collections.abc import Mapping, Sequence

import cirq

Outcome = Sequence[cirq.Result] | Exception


class JobsFailed(RuntimeError):
    """Some jobs of a batch failed. `outcomes` holds each one's results, or its error."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        failed = {job: one for job, one in enumerate(outcomes) if isinstance(one, Exception)}
        super().__init__(f"The jobs {list(failed)} failed: {next(iter(failed.values()))}")
        self.outcomes = outcomes


def run_jobs(
    sampler: cirq.Sampler, programs: Mapping[int, cirq.Circuit], params: cirq.Sweepable, shots: int
) -> dict[int, Sequence[cirq.Result]]:
    """The results for each input whose job ran. Others are named in a warning, unless all fail."""
    outcomes: list[Outcome] = []
    try:
        outcomes += sampler.run_batch([*programs.values()], [params] * len(programs), shots)
    except JobsFailed as error:
        outcomes = error.outcomes
    except Exception:
        # This sampler does not say which job failed, so each is sent again by itself.
        for program in programs.values():
            try:
                outcomes.append(sampler.run_sweep(program, params, shots))
            except Exception as error:
                outcomes.append(error)
    results = {row: one for row, one in zip(programs, outcomes) if not isinstance(one, Exception)}
    for row, one in zip(programs, outcomes):
        if isinstance(one, Exception):
            if not results:
                raise one
            warnings.warn(f"The job for input {row} failed: {one}", RuntimeWarning, stacklevel=2)
    return results
