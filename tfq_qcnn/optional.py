"""Imports the dependencies that have no wheels for some platforms, or says why they are missing."""

import importlib
import importlib.util
import platform
from types import ModuleType
from typing import Any

import cirq

_WHEELS = {
    "tensorflow_quantum": "only for Linux on x86-64 with Python up to 3.12",
    "qsimcirq": "for Python up to 3.13, but not for Linux or Windows on Arm",
}


def available(name: str) -> bool:
    """Whether `tensorflow_quantum` or `qsimcirq` is installed."""
    return importlib.util.find_spec(name) is not None


def require(name: str) -> ModuleType:
    """The module `tensorflow_quantum` or `qsimcirq`."""
    if not available(name):
        raise ImportError(
            f"This needs {name}, which is not installed. It has wheels {_WHEELS[name]}, and this "
            f"is {platform.system()} on {platform.machine()} with Python "
            f"{platform.python_version()}. State vectors on the TensorFlow engine, and Cirq's own "
            "simulators as a backend, work everywhere."
        )
    return importlib.import_module(name)


def noisy_simulator(seed: int | None) -> Any:
    """qsim where it is installed, and Cirq's slower simulator elsewhere."""
    if available("qsimcirq"):
        return require("qsimcirq").QSimSimulator(seed=seed)
    return cirq.DensityMatrixSimulator(seed=seed)
