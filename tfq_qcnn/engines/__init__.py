"""Engines turn a circuit, its parameters and a batch of inputs into a table of probabilities."""

from tfq_qcnn.engines import densities, devices, networks, samplers, shots, tfq, vectors
from tfq_qcnn.engines.base import Engine, choose
from tfq_qcnn.engines.program import Program, Run

__all__ = [
    "Engine",
    "Program",
    "Run",
    "choose",
    "densities",
    "devices",
    "networks",
    "samplers",
    "shots",
    "tfq",
    "vectors",
]
