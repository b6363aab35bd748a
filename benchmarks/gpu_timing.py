"""Times what `gpu_export` wrote: `python -m benchmarks.gpu_timing FOLDER [LIBRARY ...]`.

It needs JAX, Optax and the other libraries, but no TensorFlow. All run on JAX's default device with
its default settings, on inputs that are already there, and each call waits for its result.
"""

import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from jax._src.lib import _jax
from jax.extend.backend import get_compile_options

from benchmarks.run_peers import classifier
from benchmarks.timing import typical

# Losses must agree to the three digits of TF32, in which JAX may multiply for the other libraries.
AGREEMENT = 2e-3
ROUNDS = 7

Step = Callable[[], list[jax.Array]]
"""Returns the loss, and then its gradient for each weight."""


def ours(path: Path, case: Mapping[str, np.ndarray]) -> Step:
    """The exported program, compiled."""
    device = jax.devices()[0]
    module = _jax.mlir.hlo_to_stablehlo(path.read_bytes())
    options = get_compile_options(num_replicas=1, num_partitions=1)
    program = device.client.compile_and_load(module, _jax.DeviceList((device,)), options)
    inputs = jax.device_put([case[name] for name in ("states", "labels", "parameters", "channels")])
    return lambda: jax.block_until_ready(program.execute(inputs))


def peer(library: str, case: Mapping[str, np.ndarray]) -> Callable[[], Step]:
    """Traces the step that `run_peers` times, and returns a function that compiles it."""
    _, loss, *inputs = classifier(library, case)
    traced = jax.jit(jax.value_and_grad(loss)).lower(*inputs)

    def compiled() -> Step:
        program = traced.compile()
        return lambda: jax.block_until_ready(jax.tree.leaves(program(*inputs)))

    return compiled


def row(job: str, steps: list[Step], exact: np.ndarray) -> str:
    """Each step's milliseconds, our gain over each other one, and each gradient's distance."""
    losses, gradients = zip(*(step()[:2] for step in steps))
    if not np.ptp(losses) < AGREEMENT:
        sys.exit(f"The libraries disagree on {job}: {losses}")
    rounds = [[typical(step, budget=0.1) for step in steps] for _ in range(ROUNDS)]
    times = 1e3 * np.median(rounds, 0)
    distances = abs(np.array(gradients) - exact).max(1) / abs(exact).max()
    cells = [f"{value:.3g}" for value in (*times, *times[1:] / times[0], *distances)]
    return " | ".join([job, *cells])


def main(folder: Path, libraries: list[str]) -> None:
    """Compiles all steps side by side, and then times one at a time."""
    cases = {path: dict(np.load(path.with_suffix(".npz"))) for path in sorted(folder.glob("*.hlo"))}
    compiling: dict[Path, list[Future[Step]]] = {}
    with ThreadPoolExecutor() as pool:
        for path, case in cases.items():
            others = [pool.submit(peer(library, case)) for library in libraries]
            compiling[path] = [pool.submit(ours, path, case), *others]
    names = ["ours", *libraries]
    titles = [f"{name}, ms" for name in names] + [f"gain over {name}" for name in libraries]
    titles += [f"{name}, distance from float64" for name in names]
    print(" | ".join([jax.devices()[0].device_kind, *titles]))
    for path, futures in compiling.items():
        steps = [future.result() for future in futures]
        print(row(path.stem, steps, cases[path]["gradient"]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["tensorcircuit"])
