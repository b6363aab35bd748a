"""A Keras model that checks its data before any work, and knows its classes by name."""

import functools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tfq_qcnn.checks import Array, refuse_rows
from tfq_qcnn.datasets.labels import (
    UNKNOWN,
    Labels,
    are_named,
    most_probable,
    read_labels,
    read_numbers,
)
from tfq_qcnn.engines.graphs import as_graph
from tfq_qcnn.io import PathLike
from tfq_qcnn.layers import ChannelPQC, RegressionHead
from tfq_qcnn.layers.base import IS_KERAS_3, Config, plain_python, register
from tfq_qcnn.layers.inputs import Inputs
from tfq_qcnn.layers.metadata import Metadata
from tfq_qcnn.layers.quantum import assertions_as_errors
from tfq_qcnn.models import configs, scoring, serving
from tfq_qcnn.models.feeding import (
    class_labels,
    endless,
    has_equal_batches,
    is_in_memory,
    one_epoch,
    with_inputs,
)
from tfq_qcnn.models.inputs import adopting, checked_inputs
from tfq_qcnn.models.memory import Memory
from tfq_qcnn.models.parts import Parts
from tfq_qcnn.states import KINDS
from tfq_qcnn.states.partners import Forms
from tfq_qcnn.states.vectors import normalised
from tfq_qcnn.states.windowing import Windowing
from tfq_qcnn.states.windows import Windows, is_measured, windowing_of
from tfq_qcnn.trust.familiarity import TOO_FEW_SHOTS, UNFAMILIAR
from tfq_qcnn.trust.tallies import Tally

Data: TypeAlias = Inputs | tf.data.Dataset | Iterable[object] | None
"""Arrays, a list of circuits or of matrix product states, or any other data that Keras takes."""

_KERAS_BATCH = 32
# Among the positional arguments of Keras's `compile`.
_PLACE_OF_METRICS = 3 if IS_KERAS_3 else 2
# A shorter last batch costs a second trace, so most data sets should fit in one.
_PREDICTION_NUMBERS = 2**23


class _Predicted(NamedTuple):
    """Outputs that are already known, in place of inputs, for Keras to score."""

    outputs: tf.Tensor


@register
class Classifier(tf.keras.Model):
    """An optional encoding, a `ChannelPQC` and a head. `qcnn_classifier` builds one.

    Args:
        inputs: A Keras `Input`.
        outputs: What those layers make of it, one after another.
        name: Keras's name for the model.
        kwargs: Keras's other arguments for any model.

    Attributes:
        parts: Those three layers, by name.
        memory: What it remembers of its training examples.
    """

    train_function: Callable[..., object] | None

    def __init__(
        self, inputs: tf.Tensor, outputs: tf.Tensor, name: str | None = None, **kwargs: object
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs, name=name, **kwargs)
        # The layers word their own shape errors.
        self.input_spec = None
        self.parts = Parts.of(self.layers[1:])
        self.memory = Memory(self.parts)
        self._predictor = serving.Predictor(self.parts)
        self._is_training = self._is_fed_endlessly = False

    @classmethod
    def of(cls, parts: Parts, name: str | None = None) -> "Classifier":
        """The model `name` that runs `parts` in a row, on inputs of the kind that they know."""
        quantum, kind = parts.quantum, KINDS[parts.quantum.metadata.kind]
        shape = kind.shape(quantum.metadata.n_features or len(quantum.qubits))
        outputs = inputs = tf.keras.Input(shape, dtype=kind.dtype(quantum.dtype), name=kind.name)
        for layer in parts:
            outputs = layer(outputs)
        return cls(inputs, outputs, name)

    @property
    def quantum(self) -> ChannelPQC:
        """The quantum layer."""
        return self.parts.quantum

    @property
    def head(self) -> tf.keras.layers.Layer:
        """The layer that turns the table into class probabilities."""
        return self.parts.head

    @property
    def metadata(self) -> Metadata:
        """All that the model knows beside its weights and its memory."""
        return self.quantum.metadata

    @property
    def kind(self) -> str:
        """The name of the kind of input that it takes."""
        return self.metadata.kind

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each output. Any further outputs are spare outcomes, and no class."""
        return self.metadata.classes

    @property
    def classifies(self) -> bool:
        """Whether its outputs are classes. If not, `classes` names the numbers that it gives."""
        return getattr(self.head, "classifies", True)

    @property
    def windowing(self) -> Windowing | None:
        """How its training windows were taken, which its first `fit` on windows tells it."""
        return self.metadata.windowing

    @property
    def source(self) -> Config:
        """Plain data on how the training examples were made, and what `source=` was given."""
        made = self.metadata.model_dump(include={"family", "solver", "columns"}, exclude_none=True)
        return dict(self.windowing or {}) | made | self.metadata.source

    def __call__(self, inputs: object, *args: object, **kwargs: object) -> tf.Tensor:
        if windowing_of(inputs):
            inputs = np.asarray(self.checked_inputs(inputs))
        return super().__call__(inputs, *args, **kwargs)

    @plain_python
    def call(self, inputs: tf.Tensor, training: bool | None = None, mask: None = None) -> tf.Tensor:
        if isinstance(inputs, _Predicted):
            return inputs.outputs
        # Keras would first cast to the complex input type, which doubles the work on real states.
        for layer in self.parts:
            inputs = layer(inputs)
        return inputs

    def compile(self, *args: object, **kwargs: object) -> None:
        """Keras's `compile`. Each stock loss and metric gets the labels in the form that it means.

        With two classes, the binary ones are about the second.
        """
        wrap = functools.partial(scoring.adapted_metric, adapt=self._in_form)
        at = _PLACE_OF_METRICS
        if len(args) > at:
            args = (*args[:at], tf.nest.map_structure(wrap, args[at]), *args[at + 1 :])
        for name in {"metrics", "weighted_metrics"} & set(kwargs):
            kwargs[name] = tf.nest.map_structure(wrap, kwargs[name])
        super().compile(*args, **kwargs)

    def compile_from_config(self, config: Config) -> None:
        """Keras restores an optimiser behind a `compile` of our own only if this is defined too."""
        self.compile(**tf.keras.utils.deserialize_keras_object(config))
        if getattr(self, "optimizer", None) is not None:
            self.optimizer.build(self.trainable_variables)

    def _in_form(
        self, score: scoring.Score | None, labels: tf.Tensor, outputs: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        if isinstance(self.head, RegressionHead):
            return scoring.centred(score, self.head, labels, outputs)
        if not self.classifies:
            return labels, outputs
        return scoring.in_form(scoring.form_of(score, outputs.shape[1]), labels, outputs)

    @plain_python
    def compute_loss(
        self,
        x: tf.Tensor | None = None,
        y: tf.Tensor | None = None,
        y_pred: tf.Tensor | None = None,
        sample_weight: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """Keras's loss. That of a regression has a gradient which does not depend on the units."""
        loss = scoring.loss_of(self.loss)
        labels, outputs = self._in_form(loss, y, y_pred)
        if self._is_training and self.classifies and outputs.shape[1:] == [1]:
            outputs = scoring.positive_from_logits(y_pred)
        value = super().compute_loss(x, labels, outputs, sample_weight)
        if not isinstance(self.head, RegressionHead):
            return value
        losses = scoring.unit_free_losses(loss, self.head, y, y_pred)
        if losses is None:
            return value
        mean = tf.nn.compute_average_loss(tf.cast(losses, value.dtype), sample_weight)
        followed = mean + tf.nn.scale_regularization_loss(sum(self.losses, tf.zeros_like(mean)))
        return tf.stop_gradient(value) + (followed - tf.stop_gradient(followed))

    @plain_python
    def train_step(self, data: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
        step, self._is_training = super().train_step, True
        try:
            if tf.distribute.has_strategy():
                return step(data)
            # Summing gradients over replicas, even over one, traces a custom gradient. TensorFlow
            # would keep that, and with it this whole graph, for ever.
            if not IS_KERAS_3:
                self.optimizer.aggregate_gradients = list
                return step(data)
            return tf.distribute.get_replica_context().merge_call(lambda _: step(data))
        finally:
            self._is_training = False

    def make_train_function(self, force: bool = False) -> Callable[..., object]:
        """Keras's, but drawing each batch within the graph, which spares a fifth of a small step.

        Args:
            force: Whether to replace a function that is already made.

        Returns:
            What takes one step on the next of some batches.
        """
        earlier = self.train_function
        super().make_train_function(force)
        step = self.train_function
        assert step is not None
        if step is earlier or not IS_KERAS_3 or self.run_eagerly or self.steps_per_execution != 1:
            return step
        in_graph = as_graph(lambda batches: step([next(batches)]))

        def next_step(batches: object) -> object:
            # At the end of its data, a graph could stop with half a step done.
            if self._is_fed_endlessly and has_equal_batches(batches):
                return in_graph(batches)
            return step(batches)

        self.train_function = next_step
        return next_step

    def tables(self, x: object) -> Array:
        """Runs all but the head.

        Args:
            x: A batch of what the model takes.

        Returns:
            The joint probabilities `(batch, channel, outcome)`, or with shots their frequencies.

        Raises:
            ValueError: If an input is invalid.
        """
        return self._run(self.checked_inputs(x), None)[0]

    def predict_classes(self, x: object) -> Array:
        """Names the most probable class of each input.

        Args:
            x: A batch of what the model takes.

        Returns:
            Strings `(batch,)`, from `classes`.

        Raises:
            ValueError: If the model gives numbers, or an input's probabilities are NaN.
        """
        if not self.classifies:
            raise ValueError(
                "Expected a model of classes, but this one gives numbers. Use predict."
            )
        found = most_probable(self.predict(x, verbose=0), self.classes)
        refuse_rows(found == UNKNOWN, "Input {} has no class, since its probabilities are NaN.")
        return found.names

    def familiarity(self, x: object, *, shots: ArrayLike | None = None) -> Array:
        """Whether each input is like something in the last `fit`. If not, distrust its class.

        Args:
            x: The inputs. Windows from measurements are allowed their shot noise.
            shots: For measured windows that are plain arrays, the examples' `shots`.

        Returns:
            `"familiar"`, `"unfamiliar"` or `"too few shots to tell"` for each input.

        Raises:
            ValueError: If the model remembers no training inputs.
        """
        return self.memory.verdicts(
            self.checked_inputs(x), None if shots is None else np.array(shots)
        )

    def is_familiar(self, x: object, *, shots: ArrayLike | None = None) -> Array:
        """`familiarity` as a mask. Inputs with too few shots to tell are named in a warning.

        Args:
            x: The inputs. Windows from measurements are allowed their shot noise.
            shots: For measured windows that are plain arrays, the examples' `shots`.

        Returns:
            Booleans `(batch,)`, which are false where an input is shown to be unfamiliar.

        Raises:
            ValueError: If the model remembers no training inputs.
        """
        return not_unfamiliar(self.familiarity(x, shots=shots))

    def adapt(self, y: ArrayLike) -> None:
        """Scales a regression to the labels `y` `(count, quantities)`, as its first `fit` does."""
        self.head.adapt(read_numbers(y, np.shape(y)[0], self.output_shape[1]))

    def remember(self, x: object, y: ArrayLike | None = None) -> None:
        """Takes these as the training examples, which `fit` cannot do for a `tf.data.Dataset`.

        Args:
            x: The inputs. Windows also tell the model how they were taken.
            y: Their classes. By default, each has the one that the model predicts.
        """
        inputs, classes = self._training_inputs(x), None
        if y is not None and self.classifies:
            classes = class_labels(y, len(inputs), self.classes, self.output_shape[1])[1]
        partners = self.metadata.partners and classes is not None
        self.memory.keep(Forms.of(inputs, classes, partners=partners), classes)  # type: ignore[arg-type]

    def fit(
        self,
        x: Data = None,
        y: ArrayLike | None = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: int | str = "auto",
        callbacks: Sequence[tf.keras.callbacks.Callback] | None = None,
        validation_split: float = 0.0,
        validation_data: Data = None,
        shuffle: bool = True,
        class_weight: Mapping[int | str, float] | None = None,
        sample_weight: ArrayLike | None = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        *,
        validation_batch_size: int | None = None,
        **options: object,
    ) -> tf.keras.callbacks.History:
        """Keras's `fit`. Arrays are checked first, shuffled by the model's seed, and remembered.

        Args:
            x: A batch of what the model takes, or a `tf.data.Dataset` of inputs and labels.
            y: Integers or names `(count,)`, or rows `(count, classes)`. Examples with the label -1
                are left out. For a regression, numbers `(count, quantities)`.
            batch_size: The examples of one step, by default 32.
            epochs: The number of the last pass over them.
            verbose: 0 for silence, 1 for a progress bar, or 2 for a line an epoch.
            callbacks: Any of Keras's.
            validation_split: The share of the examples, from the end, that is only scored.
            validation_data: In its place, `(x, y)` or a data set.
            shuffle: Whether each epoch has a new order.
            class_weight: The weights of some classes, by name or number. The others have 1.
            sample_weight: `(count,)`.
            initial_epoch: How many passes are already done.
            steps_per_epoch: By default, as many as show each example once.
            validation_batch_size: By default, what suits the engine.
            options: Keras's other arguments.

        Returns:
            Keras's record of the losses and metrics of each epoch.

        Raises:
            ValueError: Before any step, if an input or a label is invalid.
        """
        seed = self.quantum.seed if shuffle else None
        if made_from := getattr(x, "made_from", None):
            arrays, batch_size, seed = made_from
            x, y, sample_weight = (*arrays, None, None)[:3]
            batch_size = batch_size or len(arrays[0])
        self._adopt_names(y)
        weights = None if class_weight is None else self._class_weights(class_weight)
        data = self._checked_data(x, y, sample_weight, training=True) if is_in_memory(x) else None
        validation: tuple[Array, ...] | None = None
        if isinstance(validation_data, (tuple, list)):
            validation = self._checked_data(*validation_data)
        if data is None:
            fed: Config = {"x": x, "y": y, "batch_size": batch_size, "shuffle": shuffle}
            fed |= {"sample_weight": sample_weight, "validation_split": validation_split}
            fed["steps_per_epoch"] = steps_per_epoch
        else:
            if validation_split and validation_data is None:
                data, validation = _split(data, validation_split)
            passes, checked = epochs - initial_epoch, len(validation[0]) if validation else 0
            self.quantum.announce(trained=passes * len(data[0]), predicted=passes * checked)
            fed = self._fed(data, batch_size or _KERAS_BATCH, seed, steps_per_epoch, passes)
        if validation:
            validation_data = self._batched(validation, validation_batch_size)
            validation_batch_size = None
        self._is_fed_endlessly = data is not None and fed["steps_per_epoch"] is not None
        return super().fit(
            **fed,
            **options,
            epochs=epochs,
            verbose=verbose,
            callbacks=callbacks,
            validation_data=validation_data,
            validation_batch_size=validation_batch_size,
            class_weight=weights,
            initial_epoch=initial_epoch,
        )

    def _class_weights(self, given: Mapping[int | str, float]) -> dict[int, float]:
        """A weight for every output, from those of some classes by name or by number."""
        weights = dict.fromkeys(range(self.output_shape[1]), 1.0)
        for key, weight in given.items():
            weights[int(read_labels([key], 1, self.classes)[0])] = weight
        return weights

    def _adopt_names(self, y: object) -> None:
        """Classes that are only numbered take the names of the first labels that have some."""
        if not isinstance(y, Labels) or are_named(self.classes):
            return
        if len(y.classes) <= len(self.classes):
            classes = y.classes + self.classes[len(y.classes) :]
            self.quantum.metadata = self.metadata.updated(classes=classes)

    def _fed(
        self, data: tuple[Array, ...], size: int, seed: int | None, steps: int | None, epochs: int
    ) -> Config:
        """Remembers the training data, and gives the arguments that feed them to Keras."""
        inputs, labels = np.asarray(data[0]), data[1]
        if self.classifies:
            labels = labels if labels.ndim == 1 else labels.argmax(axis=1)
        elif not getattr(self.head, "is_adapted", True):
            self.adapt(labels)
        forms = Forms.of(inputs, labels, partners=self.metadata.partners and inputs.ndim > 1)
        self.memory.keep(forms, labels if self.classifies else None)
        data, rows = (forms.states, *data[1:]), forms.rows if forms.has_partners else None

        optimizer = getattr(self, "optimizer", None)
        # A step that has to create the optimiser's variables is traced twice.
        if optimizer is not None and not getattr(optimizer, "built", True):
            with self.distribute_strategy.scope():
                optimizer.build(self.trainable_variables)
        if seed is not None:
            seed += int(tf.convert_to_tensor(getattr(optimizer, "iterations", 0)))
        fed = endless(data, size, seed, rows)
        if steps:
            fed["steps_per_epoch"] = steps
        elif fed["steps_per_epoch"] % int(tf.convert_to_tensor(self.steps_per_execution or 1)):
            # On an endless data set, Keras would round the epoch up to whole executions.
            fed |= {"x": one_epoch(data, size, seed, rows), "steps_per_epoch": None}
        is_one_batch = size >= len(inputs) and self.distribute_strategy.num_replicas_in_sync == 1
        is_always_alike = is_one_batch and not forms.has_partners
        if is_always_alike and (span := self.quantum.span_of(inputs, len(inputs), epochs)):
            fed["x"] = with_inputs(fed["x"], span)
        return fed

    def evaluate(
        self,
        x: Data = None,
        y: ArrayLike | None = None,
        batch_size: int | None = None,
        verbose: int | str = "auto",
        sample_weight: ArrayLike | None = None,
        **options: object,
    ) -> float | list[float] | dict[str, float]:
        """Keras's `evaluate`. Arrays are checked first, and scored by what `predict` gives.

        Args:
            x: A batch of what the model takes, or a `tf.data.Dataset` of inputs and labels.
            y: Labels, in any form that `fit` takes.
            batch_size: By default, what suits the engine.
            verbose: 0 for silence, or 1 for a progress bar.
            sample_weight: `(count,)`.
            options: Keras's other arguments, such as `return_dict`.

        Returns:
            The loss, or a list of it and the metrics.

        Raises:
            ValueError: If an input or a label is invalid.
        """
        if not is_in_memory(x):
            return super().evaluate(x, y, batch_size, verbose, sample_weight, **options)
        inputs, *rest = self._checked_data(x, y, sample_weight)
        self.quantum.announce(predicted=len(inputs))
        if self._is_noisy(inputs):
            outputs = self.calibrated(inputs, *self._run(inputs, batch_size))
            data = one_epoch((outputs, *rest), batch_size, None)
            data = data.map(plain_python(lambda outputs, *rest: (_Predicted(outputs), *rest)))
        else:
            data = self._batched((inputs, *rest), batch_size)
        return super().evaluate(data, verbose=verbose, **options)

    def predict(
        self, x: Data, batch_size: int | None = None, verbose: int | str = "auto", **options: object
    ) -> Array:
        """Keras's `predict`. Probabilities that rest on shots are no surer than those allow.

        Args:
            x: A batch of what the model takes, or a `tf.data.Dataset` of such.
            batch_size: By default, what suits the engine.
            verbose: 0 for silence, or 1 for a progress bar.
            options: Keras's other arguments.

        Returns:
            Probabilities `(batch, classes)`, or for a regression numbers `(batch, quantities)`.

        Raises:
            ValueError: If an input is invalid.
        """
        if is_in_memory(x):
            x = self.checked_inputs(x)
            self.quantum.announce(predicted=len(x))
            if self._is_noisy(x) or not (verbose or options):
                return self.calibrated(x, *self._run(x, batch_size))
            x, batch_size = self._batched((x,), batch_size), None
        return super().predict(x, batch_size, verbose, **options)

    def predict_on_batch(self, x: object) -> Array:
        """`predict` on one batch."""
        inputs = self.checked_inputs(x)
        self.quantum.announce(predicted=len(inputs))
        return self.calibrated(inputs, *self._run(inputs, max(len(inputs), 1)))

    def _run(self, x: Array, size: int | None) -> tuple[Array, Array]:
        """The tables, and the head's outputs."""
        size, x = size or self.batch_size(x), np.asarray(x)
        with assertions_as_errors():
            parts = [self._predictor(x[at : at + size]) for at in range(0, len(x) or 1, size)]
        tables, outputs = ([tensor.numpy() for tensor in tensors] for tensors in zip(*parts))
        return np.concatenate(tables), np.concatenate(outputs)

    def _is_noisy(self, inputs: Array) -> bool:
        """Whether the outputs for these inputs rest on shots, and can be calibrated."""
        is_sampled = self.quantum.options.shots or (
            windowing_of(inputs) and is_measured(inputs).any()
        )
        return bool(is_sampled and self.memory and self.classifies and len(inputs))

    def calibrated(self, inputs: Array, tables: Array, outputs: Array) -> Array:
        """Makes probabilities no surer than the shots behind them allow, as `predict` does.

        Args:
            inputs: Checked inputs. Measured windows bring their records.
            tables: `(batch, channel, outcome)`, from the model's own shots if it has any.
            outputs: `(batch, classes)`: what the head made of those.

        Returns:
            `(batch, classes)`, with the same most probable classes.
        """
        if not self._is_noisy(inputs):
            return outputs
        if shots := self.quantum.options.shots:
            outputs = self.memory.calibrated_counts(
                outputs, Tally.of_counts(tables.clip(0) * shots)
            )
        return self.memory.calibrated_windows(outputs, inputs)

    def train_on_batch(
        self,
        x: object,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **options: object,
    ) -> float | list[float] | dict[str, float]:
        """Keras's `train_on_batch`, after a check of the arrays."""
        inputs, *rest = self._checked_data(x, y, sample_weight, training=True)
        return super().train_on_batch(np.asarray(inputs), *rest, **options)

    def test_on_batch(
        self,
        x: object,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **options: object,
    ) -> float | list[float] | dict[str, float]:
        """`evaluate` on one batch."""
        return self.evaluate(x, y, len(np.array(y, ndmin=1)), 0, sample_weight, **options)

    def export(self, filepath: PathLike, format: str = "tf_saved_model", **options: object) -> None:
        """Keras's `export`. The SavedModel takes numbers of either precision, real or complex.

        Args:
            filepath: The folder to write.
            format: Any of Keras's.
            options: Keras's other arguments, such as `verbose`.

        Raises:
            ValueError: If the model runs on a sampler, which no SavedModel can hold.
        """
        if self.quantum.engine(self.parts.state_kind).in_python:
            raise ValueError(
                "A SavedModel cannot hold a sampler, or noise on more than 10 qubits. "
                "Export rebuild(model, backend='auto', noise=None)."
            )
        if self.quantum.options.backend == "tfq" and self.parts.state_kind == "vectors":
            # The table is the same, and the SavedModel then needs nothing but TensorFlow.
            parts = Parts(self.parts.encoding, self.quantum.changed(backend="auto"), self.head)
            self.of(parts).export(filepath, format, **options)
        elif format != "tf_saved_model" or set(options) - {"verbose"}:
            super().export(filepath, format, **options)
        else:
            serving.export(self.parts, self.input_shape, filepath, **options)

    def checked_inputs(self, x: object) -> Array:
        """`x` as an array for this model, with any windows taken as its own were."""
        return checked_inputs(x, self.parts, self.memory.inputs)

    def _training_inputs(self, x: object) -> Array:
        """`checked_inputs`, but the first windows set how the model's are taken."""
        before = self.metadata
        self.quantum.metadata = adopting(before, x)
        try:
            inputs = self.checked_inputs(x)
        except ValueError:
            self.quantum.metadata = before
            raise
        if self.metadata.basis != before.basis:
            self.train_function = self.test_function = self.predict_function = None
        return inputs

    def batch_size(self, x: Array) -> int:
        """How many inputs of the shape of the batch `x` to predict at once."""
        numbers = math.prod(x.shape[1:])
        if x.ndim < KINDS["mps"].rank:  # type: ignore[operator]
            numbers += 2 ** len(self.quantum.qubits)
        return max(_PREDICTION_NUMBERS // numbers, 1)

    def _batched(self, data: tuple[Array, ...], size: int | None) -> tf.data.Dataset:
        return one_epoch(data, size or self.batch_size(data[0]), None)

    def rounded(self, x: Array) -> Array:
        """The checked states `x` in the model's precision, which halves the work of an epoch."""
        is_double = x.ndim in (2, 3) and x.dtype in (np.float64, np.complex128)
        if self.kind == "features" or not is_double:
            return x
        rows = normalised(np.asarray(x).reshape(len(x), math.prod(x.shape[1:])))
        if rows.imag.any():
            states = rows.astype(KINDS["vectors"].dtype(self.quantum.dtype)).reshape(x.shape)
        else:
            states = rows.real.astype(self.quantum.dtype).reshape(x.shape)
        return Windows(states, x.windowing, x.records) if isinstance(x, Windows) else states

    def _checked_data(
        self,
        x: object,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None = None,
        *,
        training: bool = False,
    ) -> tuple[Array, ...]:
        """Checked inputs, labels and any weights, of the examples whose label is known."""
        inputs = self.rounded(self._training_inputs(x) if training else self.checked_inputs(x))
        if y is None:
            raise ValueError("Expected labels beside the inputs, but got none.")
        if self.classifies:
            labels, classes = class_labels(y, len(inputs), self.classes, self.output_shape[1])
            known = classes != UNKNOWN
        else:
            labels = read_numbers(y, len(inputs), self.output_shape[1])
            known = np.ones(len(inputs), bool)
        data = [inputs, labels]
        if sample_weight is not None:
            data.append(np.asarray(sample_weight, self.quantum.dtype))
        return tuple(array if known.all() else array[known] for array in data)

    def get_config(self) -> Config:
        return configs.stored(self.parts, self.name) | {"memory": self.memory.stored()}

    @classmethod
    def from_config(
        cls, config: Config, custom_objects: Mapping[str, type] | None = None
    ) -> "Classifier":
        model = cls.of(configs.restored(config, custom_objects), config["name"])
        model.memory.restore(config.get("memory"))
        return model


def _split(data: tuple[Array, ...], share: float) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The first examples, and the last `share` of them, as Keras's `validation_split` has it."""
    cut = math.floor(len(data[0]) * (1 - share))
    if not 0 < cut < len(data[0]):
        raise ValueError(f"validation_split={share} leaves one part empty.")
    return tuple(array[:cut] for array in data), tuple(array[cut:] for array in data)


def not_unfamiliar(verdicts: Array) -> Array:
    """A mask of the verdicts that raise no alarm, with a warning for any that is open."""
    blurred = np.flatnonzero(verdicts == TOO_FEW_SHOTS)
    if len(blurred):
        warnings.warn(
            f"{len(blurred)} of {len(verdicts)} inputs, from input {blurred[0]} on, have too few "
            "shots to tell whether they are familiar. `familiarity` says which.",
            RuntimeWarning,
            stacklevel=3,
        )
    return verdicts != UNFAMILIAR
