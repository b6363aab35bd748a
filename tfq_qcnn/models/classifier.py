"""A Keras model that checks its data before any work, and knows its classes by name."""

import inspect
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import cirq
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfq_qcnn import layers
from tfq_qcnn.checks import check_choice, check_features
from tfq_qcnn.circuits.preparation import normalised
from tfq_qcnn.engines.gradients import release_graph
from tfq_qcnn.io import check_format
from tfq_qcnn.labels import label_indices
from tfq_qcnn.layers.base import plain_python, register
from tfq_qcnn.models.feeding import batches, one_epoch

FORMAT = 1
INPUTS = ("vectors", "circuits", "mps", "features")

_KERAS_BATCH = 32
# A shorter last batch costs a second trace, so most data sets should fit in one.
_PREDICTION_AMPLITUDES = 2**22


@register
class Classifier(tf.keras.Model):
    """An optional encoding, a `ChannelPQC` and a head. `qcnn_classifier` builds one.

    Attributes:
        kind: What it takes: `"vectors"`, `"circuits"`, `"mps"` or `"features"`.
        classes: The name of each output.
    """

    def __init__(
        self,
        stages: Sequence[Any],
        *,
        kind: str,
        classes: Sequence[str],
        n_features: int | None = None,
        source: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        check_choice("inputs", kind, INPUTS)
        quantum = stages[-2]
        amplitudes = np.result_type(quantum.dtype, np.complex64).name
        shape, dtype = {
            "vectors": ((2 ** len(quantum.qubits),), amplitudes),
            "circuits": ((), "string"),
            "mps": ((len(quantum.qubits), None, 2, None), amplitudes),
            "features": ((n_features,), quantum.dtype),
        }[kind]
        outputs = inputs = tf.keras.Input(shape, dtype=dtype, name=kind)
        for stage in stages:
            outputs = stage(outputs)
        super().__init__(inputs=inputs, outputs=outputs, **kwargs)
        # The layers word their own shape errors.
        self.input_spec = tf.keras.layers.InputSpec()
        self.kind, self.n_features = kind, n_features
        # As text, these stay out of the way of Keras, which wraps any list or dictionary.
        self._about = json.dumps({"classes": list(classes), "source": dict(source or {})})

    @property
    def quantum(self) -> layers.ChannelPQC:
        """The quantum layer."""
        return self.layers[-2]

    @property
    def head(self) -> Any:
        """The layer that turns the table into class probabilities."""
        return self.layers[-1]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(json.loads(self._about)["classes"])

    @property
    def source(self) -> dict[str, Any]:
        """How the circuit and the training data were made, so that more like them can be."""
        return json.loads(self._about)["source"]

    @plain_python
    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        # Keras would first cast to the complex input type, which doubles the work on real states.
        for stage in self.layers[1:]:
            inputs = stage(inputs)
        return inputs

    @plain_python
    def train_step(self, data: Any) -> Any:
        logs = super().train_step(data)
        # Keras's optimisers trace a custom gradient of their own.
        release_graph()
        return logs

    def tables(self, x: Any) -> NDArray[Any]:
        """The quantum layer's output `(batch, channel, outcome)`."""
        x = self._checked_inputs(x, announce=True)
        for stage in self.layers[1:-1]:
            x = stage(x)
        return x.numpy()

    def predict_classes(self, x: Any) -> NDArray[np.str_]:
        """The name of the most probable class for each input."""
        return np.array(self.classes)[self.predict(x, verbose=0).argmax(axis=1)]

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """Keras's `fit`. Arrays are checked first, and shuffled by the model's seed."""
        options = _by_name(super().fit, args, kwargs)
        if not _in_memory(options.get("x")):
            return super().fit(**options)
        data = self._checked_data(
            options.pop("x"), options.pop("y", None), options.pop("sample_weight", None)
        )
        size = options.pop("batch_size", None) or _KERAS_BATCH
        split, validation = options.pop("validation_split", 0), options.get("validation_data")
        if isinstance(validation, (tuple, list)):
            validation = self._checked_data(*validation)
        elif split and validation is None:
            cut = math.floor(len(data[0]) * (1 - split))
            if not 0 < cut < len(data[0]):
                raise ValueError(
                    f"validation_split={split} leaves no data to train or validate on."
                )
            data, validation = (
                tuple(a[part] for a in data) for part in (slice(cut), slice(cut, None))
            )
        epochs = options.get("epochs", 1) - options.get("initial_epoch", 0)
        n_checked = 0
        if isinstance(validation, tuple):
            n_checked = len(validation[0])
            validation_size = options.pop("validation_batch_size", None) or self._prediction_batch
            options["validation_data"] = one_epoch(validation, validation_size, None)
        self.quantum.announce(trained=epochs * len(data[0]), predicted=epochs * n_checked)

        done = 0
        if getattr(self, "optimizer", None) is not None:
            done = int(self.optimizer.iterations)
            # A step that has to create the optimiser's variables is traced twice.
            if not getattr(self.optimizer, "built", True):
                with self.distribute_strategy.scope():
                    self.optimizer.build(self.trainable_variables)
        seed = self.quantum.seed + done if options.pop("shuffle", True) else None
        fed = batches(*data, batch_size=size, seed=seed)
        if options.get("steps_per_epoch"):
            fed["steps_per_epoch"] = options["steps_per_epoch"]
        elif fed["steps_per_epoch"] % int(self.steps_per_execution or 1):
            # On an endless data set, Keras would round the epoch up to whole executions.
            fed["x"], fed["steps_per_epoch"] = one_epoch(data, size, seed), None
        return super().fit(**{**options, **fed})

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """Keras's `evaluate`, after a check of any arrays."""
        options = _by_name(super().evaluate, args, kwargs)
        if _in_memory(options.get("x")):
            data = self._checked_data(
                options.pop("x"), options.pop("y", None), options.pop("sample_weight", None)
            )
            self.quantum.announce(predicted=len(data[0]))
            options["x"] = one_epoch(
                data, options.pop("batch_size", None) or self._prediction_batch, None
            )
        return super().evaluate(**options)

    def predict(self, x: Any, batch_size: int | None = None, *args: Any, **kwargs: Any) -> Any:
        """Keras's `predict`, after a check of any arrays, in batches that suit the engine."""
        if _in_memory(x):
            x = one_epoch(
                (self._checked_inputs(x, announce=True),),
                batch_size or self._prediction_batch,
                None,
            )
        return super().predict(x, None, *args, **kwargs)

    def predict_on_batch(self, x: Any) -> Any:
        return super().predict_on_batch(self._checked_inputs(x, announce=True))

    def train_on_batch(self, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().train_on_batch(*self._checked_data(x, y), *args, **kwargs)

    def test_on_batch(self, x: Any, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().test_on_batch(*self._checked_data(x, y), *args, **kwargs)

    def export(self, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        """Keras's `export`. The SavedModel takes real states as well as complex ones."""
        experiment = self.quantum.experiment
        if experiment.noise is not None or isinstance(experiment.backend, cirq.Sampler):
            raise ValueError(
                "A SavedModel cannot hold a sampler or a noisy simulation. "
                "Export rebuild(model, backend='auto', noise=None)."
            )
        if self.kind != "vectors" or args or set(kwargs) - {"verbose"}:
            return super().export(filepath, *args, **kwargs)
        serve = tf.function(lambda vectors: self(vectors, training=False), autograph=False)
        # The first becomes the default signature.
        for dtype in (self.inputs[0].dtype, "float32", "float64", "complex64", "complex128"):
            serve.get_concrete_function(tf.TensorSpec(self.input_shape, dtype, "vectors"))
        archive = tf.keras.export.ExportArchive()
        archive.track(self)
        archive.add_endpoint("serve", serve)
        return archive.write_out(str(filepath), **kwargs)

    @property
    def _prediction_batch(self) -> int:
        if self.kind == "mps":
            return _KERAS_BATCH
        return max(_PREDICTION_AMPLITUDES >> len(self.quantum.qubits), 1)

    def _checked_inputs(self, x: Any, announce: bool = False) -> NDArray[Any]:
        if self.kind == "features":
            x = check_features(x, self.n_features)
        else:
            x = self.quantum.checked_input(x, as_vectors=self.kind == "vectors")
        if announce:
            self.quantum.announce(predicted=len(x))
        return x

    def _checked_data(self, x: Any, y: Any, sample_weight: Any = None) -> tuple[NDArray[Any], ...]:
        """Checked inputs, labels in the form that the loss takes, and any weights."""
        x = self._checked_inputs(x)
        if y is None:
            raise ValueError("Expected labels beside the inputs, but got none.")
        dtype = self.quantum.dtype
        if self.kind != "features" and x.ndim == 2 and x.dtype in (np.float64, np.complex128):
            x = normalised(x).astype(
                np.result_type(dtype, np.complex64) if np.iscomplexobj(x) else dtype
            )
        loss = getattr(self, "loss", "")
        name = str(getattr(loss, "name", getattr(loss, "__name__", loss))).lower()
        is_soft = np.shape(y)[1:] == (len(self.classes),) and "sparse" not in name
        y = np.asarray(y, dtype) if is_soft else label_indices(y, self.classes, len(x))
        if "categorical" in name and "sparse" not in name and not is_soft:
            y = np.eye(len(self.classes), dtype=dtype)[y]
        return (x, y) if sample_weight is None else (x, y, np.asarray(sample_weight, dtype))

    def get_config(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "name": self.name,
            "stages": [[type(stage).__name__, stage.get_config()] for stage in self.layers[1:]],
            "kind": self.kind,
            "n_features": self.n_features,
            **json.loads(self._about),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Classifier":
        config = dict(config)
        check_format("a model", config.pop("format"), FORMAT)
        stages = []
        for name, settings in config.pop("stages"):
            check_choice("layer", name, layers.__all__)
            stages.append(getattr(layers, name).from_config(settings))
        return cls(stages, **config)


def _in_memory(x: Any) -> bool:
    return hasattr(x, "__array__") or isinstance(x, (list, tuple))


def _by_name(
    method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    return dict(zip(inspect.signature(method).parameters, args), **kwargs)
