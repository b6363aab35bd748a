"""Quantum convolutional neural networks with channel attention.

Names are imported when first used, so that the physics and `--help` start without TensorFlow.
"""

from types import ModuleType

import lazy_loader
import wrapt

from tfq_qcnn import onednn

__version__ = "0.3.1"

onednn.turn_on()
onednn.pool_memory()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _introduce(keras: ModuleType) -> None:
    """Gives Keras's own `load_model` a stand-in for each class, which imports the real one."""
    for name in __all__:
        if name[0].isupper() and not keras.utils.get_registered_object(f"{__name__}>{name}"):
            load = lambda config, name=name: __getattr__(name).from_config(config)  # noqa: E731
            methods = {"from_config": staticmethod(load), "get_config": None}
            keras.utils.register_keras_serializable(__name__)(type(name, (), methods))


for _keras in ("keras", "tf_keras"):
    wrapt.register_post_import_hook(_introduce, _keras)
