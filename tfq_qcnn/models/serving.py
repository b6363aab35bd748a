"""Exports a classifier as a SavedModel."""

from typing import Any

import tensorflow as tf

from tfq_qcnn.states import KINDS


def export(model: Any, path: Any, **options: Any) -> None:
    """Writes the endpoint `serve`. Its first type of input becomes the default signature."""
    first = tf.as_dtype(KINDS[model.kind].dtype(model.quantum.dtype))
    others = [tf.float32, tf.float64] * first.is_numeric + [
        tf.complex64,
        tf.complex128,
    ] * first.is_complex
    serve = tf.function(lambda inputs: model(inputs, training=False), autograph=False)
    # Planning a contraction takes seconds, so an open bond dimension is traced only once.
    for dtype in [first, *others * (None not in model.input_shape[1:])]:
        serve.get_concrete_function(tf.TensorSpec(model.input_shape, dtype, model.kind))
    archive = tf.keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", serve)
    archive.write_out(str(path), **options)
