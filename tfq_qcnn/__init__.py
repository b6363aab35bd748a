"""Quantum convolutional neural networks with channel attention.

Names are imported when first used, so that the physics and `--help` start without TensorFlow.
"""

import sys
from importlib import import_module

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "tensorflow" in sys.modules:
    # Registers our layers, so that Keras's own load_model knows them.
    import_module("tfq_qcnn.models")
