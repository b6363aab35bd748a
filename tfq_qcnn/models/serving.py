"""Predicts with gates that are built once, in this process or in a SavedModel."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfq_qcnn.checks import Array
from tfq_qcnn.engines import Engine, devices
from tfq_qcnn.states import KINDS, kind_of

_MOST_GRAPHS = 4


class Predictor:
    """Keeps what an engine prepares from the weights, and compares the weights before each use."""

    def __init__(self, stages: Sequence[Any]) -> None:
        self.stages = stages
        self._weights: dict[Engine, bytes] = {}
        self._prepared: dict[Engine, list[tf.Variable]] = {}
        self._graphs: dict[Any, Any] = {}
        self._prepare = functools.cache(
            lambda engine: tf.function(
                devices.placed(engine.prepare, engine.compiles), autograph=False
            )
        )

    def _engine(self, shape: Sequence[int | None]) -> Engine:
        return self.stages[-2].engine("vectors" if len(self.stages) > 2 else kind_of(shape).name)

    def prepared(self, shape: Sequence[int | None]) -> list[tf.Variable]:
        """Up to date, for a batch of inputs of this shape."""
        engine, weights = self._engine(shape), self.stages[-2].parameters.numpy()
        if self._weights.get(engine) != weights.tobytes():
            fresh = self._prepare(engine)(weights)
            if engine not in self._prepared:
                self._prepared[engine] = [tf.Variable(one, trainable=False) for one in fresh]
            for variable, one in zip(self._prepared[engine], fresh):
                variable.assign(one)
            self._weights[engine] = weights.tobytes()
        return self._prepared[engine]

    def outputs(self, prepared: Sequence[Any], inputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The table, and what the head makes of it."""
        *encoding, quantum, head = self.stages
        for stage in encoding:
            inputs = stage(inputs)
        table = quantum.predicted(inputs, [*map(tf.convert_to_tensor, prepared)])
        return table, head(table)

    def __call__(self, batch: Array, part: int = 1) -> Array:
        """One of the `outputs`."""
        inputs, prepared = tf.convert_to_tensor(batch), self.prepared(batch.shape)
        key = batch.shape, batch.dtype
        # Batches of ever new sizes share one graph.
        if key not in self._graphs and len(self._graphs) >= _MOST_GRAPHS:
            key = (None, *batch.shape[1:]), batch.dtype
        if tf.config.functions_run_eagerly() or self._engine(batch.shape).in_python:
            # A graph would wrap a sampler's errors in its own.
            return self.outputs(prepared, inputs)[part].numpy()
        if key not in self._graphs:
            # A concrete function is called in half the time that `tf.function` takes to find it.
            function = tf.function(functools.partial(self.outputs, prepared), autograph=False)
            self._graphs[key] = function.get_concrete_function(tf.TensorSpec(key[0], inputs.dtype))
        return self._graphs[key](inputs)[part].numpy()


def export(model: Any, path: Any, **options: Any) -> None:
    """Writes the endpoint `serve`. Its first type of input becomes the default signature."""
    predictor, first = (
        Predictor(model.layers[1:]),
        tf.as_dtype(KINDS[model.kind].dtype(model.quantum.dtype)),
    )
    # The circuit is frozen, so that the SavedModel has no weights for its matrices to fall behind.
    frozen = [*map(tf.convert_to_tensor, predictor.prepared(model.input_shape))]
    serve = tf.function(
        lambda inputs: devices.for_export(lambda: predictor.outputs(frozen, inputs)[1]),
        autograph=False,
    )
    others = [tf.float32, tf.float64] * first.is_numeric + [
        tf.complex64,
        tf.complex128,
    ] * first.is_complex
    # Planning a contraction takes seconds, so an open bond dimension is traced only once.
    for dtype in [first, *others * (None not in model.input_shape[1:])]:
        serve.get_concrete_function(tf.TensorSpec(model.input_shape, dtype, model.kind))
    archive = tf.keras.export.ExportArchive()
    archive.add_endpoint("serve", serve)
    archive.write_out(str(path), **options)
