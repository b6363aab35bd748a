"""Cirq circuits: the QCNN layout, its gates, and state preparation. Needs no TensorFlow."""

from tfq_qcnn.circuits.cluster import exact_qcnn
from tfq_qcnn.circuits.gates import CONVOLUTIONS, POOLINGS
from tfq_qcnn.circuits.layout import QCNN, qcnn
from tfq_qcnn.circuits.preparation import prepare_state
from tfq_qcnn.circuits.readout import projectors

__all__ = ["CONVOLUTIONS", "POOLINGS", "QCNN", "exact_qcnn", "prepare_state", "projectors", "qcnn"]
