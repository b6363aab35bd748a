from . import families as families
from .families import FAMILIES as FAMILIES
from .families import Family as Family
from .solve import GroundStates as GroundStates
from .solve import ground_states as ground_states
from .terms import pauli_term as pauli_term
