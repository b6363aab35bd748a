"""Sends circuits to a sampler, so that one job that fails costs no other."""

from collections.abc import Sequence

import cirq

Outcome = Sequence[cirq.Result] | Exception


class JobsFailed(RuntimeError):
    """Some jobs of a batch failed. `outcomes` holds each one's results, or its error."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        failed = {job: one for job, one in enumerate(outcomes) if isinstance(one, Exception)}
        super().__init__(f"The jobs {list(failed)} failed: {next(iter(failed.values()))}")
        self.outcomes = outcomes


def run_jobs(
    sampler: cirq.Sampler, programs: list[cirq.Circuit], params: cirq.Sweepable, shots: int
) -> list[Outcome]:
    """Each program's results, or its error. If all fail, the first error is raised."""
    outcomes: list[Outcome] = []
    try:
        return list(sampler.run_batch(programs, [params] * len(programs), shots))
    except JobsFailed as error:
        outcomes = error.outcomes
    except Exception:
        # This sampler does not say which job failed, so each is sent again by itself.
        for program in programs:
            try:
                outcomes.append(sampler.run_sweep(program, params, shots))
            except Exception as error:
                outcomes.append(error)
    if isinstance(outcomes[0], Exception) and all(isinstance(one, Exception) for one in outcomes):
        raise outcomes[0]
    return outcomes
