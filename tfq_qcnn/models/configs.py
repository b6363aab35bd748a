"""A classifier's config, in a form that Keras 3 and tf-keras both read."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfq_qcnn.io import check_format
from tfq_qcnn.layers.base import Layer

FORMAT = 2


def stored(stages: Sequence[Any], name: str) -> dict[str, Any]:
    """Our layers, and their subclasses, stand as `[name, config]`. Others are Keras's to write."""
    entries = [
        [tf.keras.utils.get_registered_name(type(stage)), stage.get_config()]
        if isinstance(stage, Layer)
        else tf.keras.utils.serialize_keras_object(stage)
        for stage in stages
    ]
    return {"format": FORMAT, "name": name, "stages": entries}


def restored(config: dict[str, Any], custom_objects: Any) -> tuple[list[Any], dict[str, Any]]:
    """The stages, and what format 1 kept beside them."""
    check_format("a model", config["format"], FORMAT)
    stages = [_stage(entry, custom_objects) for entry in config["stages"]]
    about: dict[str, Any] = {
        key: config[key] for key in ("kind", "n_features", "classes", "source") if key in config
    }
    if config["format"] == 1:
        about["classes"] = [c for i, c in enumerate(config["classes"]) if c != f"unused {i}"]
    return stages, about


def _stage(entry: Any, custom_objects: Any) -> Any:
    if isinstance(entry, dict):
        return tf.keras.utils.deserialize_keras_object(entry, custom_objects=custom_objects)
    name, config = entry
    bare = name.rpartition(">")[2]
    # Format 1 has bare names.
    names = (name, bare, f"tfq_qcnn>{bare}", f"Custom>{bare}")
    kind = next(
        filter(None, (tf.keras.utils.get_registered_object(n, custom_objects) for n in names)), None
    )
    if kind is None:
        raise ValueError(f"This model holds a {bare}. Define or import that class before loading.")
    return kind.from_config(config)
