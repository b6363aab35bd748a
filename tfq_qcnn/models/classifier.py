"""A Keras model that checks its data before any work, and knows its classes by name."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_qcnn import layers
from tfq_qcnn.checks import Array, refuse_rows
from tfq_qcnn.datasets.labels import (
    UNKNOWN,
    Labels,
    are_named,
    most_probable,
    read_labels,
    read_numbers,
)
from tfq_qcnn.layers.base import IS_KERAS_3, plain_python, register
from tfq_qcnn.layers.pqc import assertions_as_errors
from tfq_qcnn.models import configs, serving
from tfq_qcnn.models.feeding import batches, for_loss, is_in_memory, one_epoch
from tfq_qcnn.models.memory import Recollection
from tfq_qcnn.states import KINDS, partners
from tfq_qcnn.states.vectors import normalised

_KERAS_BATCH = 32
# A shorter last batch costs a second trace, so most data sets should fit in one.
_PREDICTION_NUMBERS = 2**23


@register
class Classifier(tf.keras.Model):
    """An optional encoding, a `ChannelPQC` and a head. `qcnn_classifier` builds one.

    All that it knows is kept in its layers, so any copy that Keras makes of it knows the same.
    """

    def __init__(self, inputs: Any, outputs: Any, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)
        # The layers word their own shape errors.
        self.input_spec = tf.keras.layers.InputSpec()
        self._predictor = serving.Predictor(self.layers[1:])
        self._kind = self.about["kind"]
        self.memory = Recollection(self.layers[1:])

    @classmethod
    def of(cls, stages: Sequence[Any], name: str | None = None, **about: Any) -> "Classifier":
        """The stages in a row. `about` has the `kind`, `classes`, `n_features` and `source`."""
        quantum = stages[-2]
        about = json.loads(quantum.about) | about
        quantum.about, kind = json.dumps(about), KINDS[about["kind"]]
        shape = kind.shape(about["n_features"] or len(quantum.qubits))
        outputs = inputs = tf.keras.Input(shape, dtype=kind.dtype(quantum.dtype), name=kind.name)
        for stage in stages:
            outputs = stage(outputs)
        return cls(inputs, outputs, name)

    @property
    def quantum(self) -> layers.ChannelPQC:
        """The quantum layer."""
        return self._predictor.stages[-2]

    @property
    def head(self) -> Any:
        """The layer that turns the table into class probabilities."""
        return self.layers[-1]

    @property
    def about(self) -> dict[str, Any]:
        return json.loads(self.quantum.about)

    @property
    def kind(self) -> str:
        """The name of the kind of input that it takes."""
        return self._kind

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each output. Any further outputs are spare outcomes, and no class."""
        return tuple(self.about["classes"])

    @property
    def classifies(self) -> bool:
        """Whether its outputs are classes. If not, `classes` names the numbers that it gives."""
        return getattr(self.head, "classifies", True)

    @property
    def source(self) -> dict[str, Any]:
        """How the circuit and the training data were made, so that more like them can be."""
        return self.about["source"]

    def note(self, **facts: Any) -> None:
        """Adds to `about`, which is saved with the model."""
        self.quantum.about = json.dumps(self.about | facts)

    @plain_python
    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> tf.Tensor:
        # Keras would first cast to the complex input type, which doubles the work on real states.
        for stage in self.layers[1:]:
            inputs = stage(inputs)
        return inputs

    @plain_python
    def train_step(self, data: Any) -> Any:
        step = super().train_step
        if tf.distribute.has_strategy():
            return step(data)
        # Summing gradients over replicas, even over one, traces a custom gradient. TensorFlow would
        # keep that, and with it this whole graph, for ever.
        if not IS_KERAS_3:
            self.optimizer.aggregate_gradients = list
            return step(data)
        return tf.distribute.get_replica_context().merge_call(lambda _: step(data))

    def tables(self, x: Any) -> Array:
        """The quantum layer's output `(batch, channel, outcome)`."""
        return self._predicted(self.checked_inputs(x), None, part=0)

    def predict_classes(self, x: Any) -> Array:
        """The name of the most probable class for each input."""
        if not self.classifies:
            raise ValueError(
                "Expected a model of classes, but this one gives numbers. Use predict."
            )
        found = most_probable(self.predict(x, verbose=0), self.classes)
        refuse_rows(found == UNKNOWN, "Input {} has no class, since its probabilities are NaN.")
        return found.names

    def is_familiar(self, x: Any, *, shots: Any = None) -> Array:
        """Whether each input is like something in the last `fit`. If not, distrust its class.

        Args:
            x: The inputs.
            shots: For windows from measurements, the examples' `shots`, to allow for their noise.
        """
        return self.memory.knows(self.checked_inputs(x, announce=False), shots)

    def adapt(self, y: Any) -> None:
        """Takes the scale of a regression from its labels. The first `fit` on arrays does so."""
        self.head.adapt(read_numbers(y, len(y), self.output_shape[1]))
        self.note(adapted=True)

    def remember(self, x: Any) -> None:
        """Takes these as the training inputs, which `fit` cannot do for a `tf.data.Dataset`."""
        self.memory.keep(self.checked_inputs(x, announce=False))

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[Any, float] | None = None,
        sample_weight: Any = None,
        **options: Any,
    ) -> Any:
        """Keras's `fit`. Arrays are checked first, and shuffled by the model's seed."""
        # Classes that are only numbered take the names of the first labels that have some.
        if (
            isinstance(y, Labels)
            and not are_named(self.classes)
            and len(y.classes) <= len(self.classes)
        ):
            self.note(classes=y.classes + self.classes[len(y.classes) :])
        if class_weight is not None:
            class_weight = dict.fromkeys(range(self.output_shape[1]), 1.0) | {
                int(read_labels([key], 1, self.classes)[0]): weight
                for key, weight in class_weight.items()
            }
        validation = validation_data
        if isinstance(validation, (tuple, list)):
            validation = self._checked_data(*validation)
        fed = {
            "x": x,
            "y": y,
            "batch_size": batch_size,
            "shuffle": shuffle,
            "sample_weight": sample_weight,
            "validation_split": validation_split,
        }
        if is_in_memory(x):
            data = self._checked_data(x, y, sample_weight)
            if validation_split and validation is None:
                cut = math.floor(len(data[0]) * (1 - validation_split))
                if not 0 < cut < len(data[0]):
                    raise ValueError(f"validation_split={validation_split} leaves one part empty.")
                data, validation = (tuple(a[part] for a in data) for part in np.s_[:cut, cut:])
            if self.about.get("partners") and data[0].ndim > 1:
                rows, broken = partners(*data[:2])
                data = tuple(map(np.concatenate, zip(data, (broken, *(a[rows] for a in data[1:])))))
            if not self.classifies and not self.about.get("adapted"):
                self.adapt(data[1])
            self.memory.keep(data[0])
            passes = epochs - options.get("initial_epoch", 0)
            checked = len(validation[0]) if isinstance(validation, tuple) else 0
            self.quantum.announce(trained=passes * len(data[0]), predicted=passes * checked)
            fed = self._fed(
                data, batch_size or _KERAS_BATCH, shuffle, options.pop("steps_per_epoch", None)
            )
        if isinstance(validation, tuple):
            validation = self._batched(validation, options.pop("validation_batch_size", None))
        return super().fit(
            **fed,
            **options,
            epochs=epochs,
            verbose=verbose,
            callbacks=callbacks,
            validation_data=validation,
            class_weight=class_weight,
        )

    def _fed(
        self, data: tuple[Array, ...], size: int, shuffle: bool, steps: int | None
    ) -> dict[str, Any]:
        optimizer = getattr(self, "optimizer", None)
        # A step that has to create the optimiser's variables is traced twice.
        if not getattr(optimizer, "built", True):
            with self.distribute_strategy.scope():
                optimizer.build(self.trainable_variables)  # type: ignore[union-attr]
        done = int(tf.convert_to_tensor(getattr(optimizer, "iterations", 0)))
        seed = self.quantum.seed + done if shuffle else None
        fed = batches(*data, batch_size=size, seed=seed)
        if steps:
            return fed | {"steps_per_epoch": steps}
        if fed["steps_per_epoch"] % int(tf.convert_to_tensor(self.steps_per_execution or 1)):
            # On an endless data set, Keras would round the epoch up to whole executions.
            return fed | {"x": one_epoch(data, size, seed), "steps_per_epoch": None}
        return fed

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        **options: Any,
    ) -> Any:
        """Keras's `evaluate`, after a check of any arrays."""
        if not is_in_memory(x):
            return super().evaluate(x, y, batch_size, verbose, sample_weight, **options)
        data = self._checked_data(x, y, sample_weight)
        self.quantum.announce(predicted=len(data[0]))
        return super().evaluate(self._batched(data, batch_size), verbose=verbose, **options)

    def predict(
        self, x: Any, batch_size: int | None = None, verbose: Any = "auto", **options: Any
    ) -> Any:
        """Keras's `predict`, after a check of any arrays, in batches that suit the engine."""
        if is_in_memory(x):
            x = self.checked_inputs(x)
            if not (verbose or options):
                return self._predicted(x, batch_size)
            x, batch_size = self._batched((x,), batch_size), None
        return super().predict(x, batch_size, verbose, **options)

    def predict_on_batch(self, x: Any) -> Any:
        x = self.checked_inputs(x)
        with assertions_as_errors():
            return self._predictor(x)

    def _predicted(self, x: Array, size: int | None, part: int = 1) -> Array:
        size = size or self.batch_size(x)
        with assertions_as_errors():
            return np.concatenate(
                [self._predictor(x[at : at + size], part) for at in range(0, len(x) or 1, size)]
            )

    def train_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, **options: Any
    ) -> Any:
        return super().train_on_batch(*self._checked_data(x, y, sample_weight), **options)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, **options: Any
    ) -> Any:
        return super().test_on_batch(*self._checked_data(x, y, sample_weight), **options)

    def export(self, filepath: Any, format: str = "tf_saved_model", **options: Any) -> Any:
        """Keras's `export`. The SavedModel takes numbers of either precision, real or complex."""
        if self.quantum.engine(self.state_kind).in_python:
            raise ValueError(
                "A SavedModel cannot hold a sampler, or noise on more than 10 qubits. "
                "Export rebuild(model, backend='auto', noise=None)."
            )
        if self.quantum.options.backend == "tfq" and self.state_kind == "vectors":
            # The table is the same, and the SavedModel then needs nothing but TensorFlow.
            stages = [
                s.changed(backend="auto") if s is self.quantum else s for s in self.layers[1:]
            ]
            return self.of(stages).export(filepath, format, **options)
        if format != "tf_saved_model" or set(options) - {"verbose"}:
            return super().export(filepath, format, **options)
        return serving.export(self, filepath, **options)

    @property
    def state_kind(self) -> str:
        """The kind of input that reaches the quantum layer."""
        return "vectors" if len(self._predictor.stages) > 2 else self.kind

    def checked_inputs(self, x: Any, announce: bool = True) -> Array:
        """`x` as an array for this model, unless an example is invalid."""
        if self.kind == self.state_kind:
            x = self.quantum.checked_input(x, self.kind)
            if self.kind == "densities" and x.ndim == 2 and len(x) == x.shape[1]:
                raise ValueError(f"Expected a batch, but got one matrix. {KINDS[self.kind].advice}")
        else:
            x = KINDS[self.kind].checked(np.atleast_1d(x), self.about["n_features"])
            self.layers[1].check(x)
        self.quantum.announce(predicted=len(x) * announce)
        return x

    def batch_size(self, x: Array) -> int:
        """How many of these inputs to predict at once."""
        numbers = math.prod(x.shape[1:]) + 2 ** len(self.quantum.qubits) * (x.ndim < 5)
        return max(_PREDICTION_NUMBERS // numbers, 1)

    def _batched(self, data: tuple[Array, ...], size: int | None) -> tf.data.Dataset:
        return one_epoch(data, size or self.batch_size(data[0]), None)

    def rounded(self, x: Array) -> Array:
        """Checked states in the model's own precision, which halves the work of each epoch."""
        if (
            self.kind == "features"
            or x.ndim not in (2, 3)
            or x.dtype not in (np.float64, np.complex128)
        ):
            return x
        dtype = KINDS["vectors"].dtype(self.quantum.dtype) if x.imag.any() else self.quantum.dtype
        rows = normalised(x.reshape(len(x), math.prod(x.shape[1:])))
        return (rows if x.imag.any() else rows.real).astype(dtype).reshape(x.shape)

    def _checked_data(self, x: Any, y: Any, sample_weight: Any = None) -> tuple[Array, ...]:
        """Checked inputs, labels in the form that the loss takes, and any weights."""
        x, dtype = self.checked_inputs(x, announce=False), self.quantum.dtype
        if y is None:
            raise ValueError("Expected labels beside the inputs, but got none.")
        x = self.rounded(x)
        loss, width = getattr(self, "loss", None), self.output_shape[1]
        if self.classifies:
            y, known = for_loss(loss, y, len(x), self.classes, width)
        else:
            y, known = read_numbers(y, len(x), width), np.ones(len(x), bool)
        data = (x, y) if sample_weight is None else (x, y, np.asarray(sample_weight, dtype))
        return data if known.all() else tuple(array[known] for array in data)

    def get_config(self) -> dict[str, Any]:
        return configs.stored(self.layers[1:], self.name) | {"memory": self.memory.stored()}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Classifier":
        stages, about = configs.restored(config, custom_objects)
        model = cls.of(stages, config["name"], **about)
        model.memory.restore(config.get("memory"))
        return model
