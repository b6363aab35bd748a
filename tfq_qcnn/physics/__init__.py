"""Hamiltonians, their ground states and their known phases. Needs no TensorFlow."""

from tfq_qcnn.physics.families import FAMILIES, Family
from tfq_qcnn.physics.operators import pauli_term
from tfq_qcnn.physics.solve import GroundStates, ground_states

__all__ = ["FAMILIES", "Family", "GroundStates", "ground_states", "pauli_term"]
