"""Hamiltonians, their ground states and their known phases. Needs no TensorFlow.

Names are imported when first used, so that a worker that only solves starts without Cirq.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
