"""Builds a classifier, and rebuilds a trained model to run in another way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

import cirq
import tensorflow as tf

from tfq_qcnn.checks import check_choice, check_count, check_memory
from tfq_qcnn.circuits import QCNN, qcnn
from tfq_qcnn.circuits.layout import chain
from tfq_qcnn.layers import ChannelPQC, DenseHead
from tfq_qcnn.layers.encodings import ENCODINGS, Encoding
from tfq_qcnn.layers.heads import HEADS, PRIOR_SHOTS, Head
from tfq_qcnn.models.classifier import INPUTS, Classifier

LAYOUT_OPTIONS = ("depth", "shared", "convolution", "pooling", "pool_size", "periodic")
LOGIT_SCALE = 64
RUN_OPTIONS = ("backend", "shots", "noise", "readout_error", "gradient", "tolerance", "seed")


def qcnn_classifier(
    n_qubits: int | None = None,
    n_classes: int | Sequence[str] = 2,
    *,
    head: str = "attention",
    n_attention: int = 1,
    initial_scale: float | None = None,
    inputs: str = "vectors",
    circuit: QCNN | cirq.AbstractCircuit | None = None,
    attention_qubits: Sequence[cirq.Qid] | None = None,
    target_qubits: Sequence[cirq.Qid] | None = None,
    encoding: str | Encoding | None = None,
    n_features: int | None = None,
    source: Mapping[str, Any] | None = None,
    **options: Any,
) -> Classifier:
    """A Keras model from states to class probabilities `(batch, n_classes)`.

    Args:
        n_qubits: The length of the chain. A circuit of your own brings its own.
        n_classes: How many classes there are, or their names.
        head: `"attention"`, `"plain"`, `"dense"` or `"temperature"`.
        n_attention: How many of the last qubits pooled are read as the channel.
        initial_scale: Where the head's weights start. The paper has 1. The default is larger,
            and suits the number of channels and shots.
        inputs: `"vectors"`, `"mps"`, or `"circuits"` for TensorFlow Quantum's tensors of circuits.
        circuit: What `circuits.qcnn` returns, or any circuit, with `target_qubits`.
        attention_qubits: The attention qubits by name, in place of `n_attention`.
        target_qubits: The qubits to read in a circuit of your own.
        encoding: `"amplitude"`, `"angle"` or such a layer, to take `n_features` real features.
        n_features: The number of features for `encoding`.
        source: Any JSON data about the inputs, to be saved with the model.
        options: Those of `circuits.qcnn` (`depth`, `shared`, `convolution`, `pooling`,
            `pool_size`, `periodic`) and of `ChannelPQC` (`seed`, `shots`, `dtype` and so on).

    >>> model = qcnn_classifier(9, 3, seed=0)
    >>> model.output_shape, model.count_params()
    ((None, 3), 248)
    """
    check_choice("head", head, HEADS)
    check_choice("inputs", inputs, INPUTS)
    for name in options:
        check_choice(
            "option", name, (*LAYOUT_OPTIONS, *RUN_OPTIONS, "qubits", "initializer", "dtype")
        )
    classes = _classes(n_classes)
    if circuit is None:
        if target_qubits is not None:
            raise ValueError("Expected target_qubits only with a circuit of your own.")
        check_count("n_qubits", n_qubits)
        assert n_qubits is not None
        if inputs != "mps":
            check_memory(
                f"A state of {n_qubits} qubits", 8 * 2 ** int(n_qubits), "Use inputs='mps'."
            )
        layout = {
            "qubits": options.get("qubits", int(n_qubits)),
            "n_targets": (len(classes) - 1).bit_length(),
            "attention": n_attention if attention_qubits is None else attention_qubits,
            **{name: options.pop(name) for name in LAYOUT_OPTIONS if name in options},
        }
        circuit = qcnn(**layout)
        if all(isinstance(value, (int, str)) for value in layout.values()):
            source = {**(source or {}), "layout": layout}
    if not isinstance(circuit, QCNN):
        circuit = QCNN(circuit, tuple(attention_qubits or ()), tuple(target_qubits or ()))  # type: ignore[arg-type]
    for name in set(options) & set(LAYOUT_OPTIONS):
        raise ValueError(f"Expected either {name}= or a circuit of your own, but got both.")

    quantum = ChannelPQC(*circuit, name="quantum", **options)
    if n_qubits not in (None, len(quantum.qubits)):
        raise ValueError(
            f"Expected a circuit on {n_qubits} qubits, but got one on {len(quantum.qubits)}."
        )
    settings = {"name": "head", "shots": quantum.experiment.shots, "dtype": quantum.dtype}
    if HEADS[head] is DenseHead:
        settings["seed"] = quantum.seed
    if initial_scale is None:
        initial_scale = _good_scale(
            head, 2 ** len(quantum.attention_qubits), quantum.experiment.shots
        )
    stages = [quantum, HEADS[head](len(classes), initial_scale=initial_scale, **settings)]
    if encoding is not None or inputs == "features":
        check_count("n_features", n_features)
        if not isinstance(encoding, Encoding):
            check_choice("encoding", encoding, ENCODINGS)
            encoding = ENCODINGS[str(encoding)](
                len(quantum.qubits), name="encoding", dtype=quantum.dtype
            )
        stages, inputs = [encoding, *stages], "features"
    return Classifier(stages, kind=inputs, classes=classes, n_features=n_features, source=source)


def _good_scale(head: str, n_channels: int, shots: int | None) -> float:
    """Weights whose logits span `LOGIT_SCALE`, or less if they would only amplify shot noise."""
    span = min(LOGIT_SCALE, 1.6 * math.sqrt(shots or math.inf))
    if head == "attention" and shots:
        return span * (1 / n_channels + PRIOR_SHOTS / shots)
    return span if head == "dense" else span / n_channels


def _classes(n_classes: Any) -> list[str]:
    if isinstance(n_classes, str) or not hasattr(n_classes, "__len__"):
        check_count("n_classes", n_classes, minimum=2)
        return [str(index) for index in range(int(n_classes))]
    names = [str(name) for name in n_classes]
    if len(set(names)) != len(names) or len(names) < 2:
        raise ValueError(f"Expected two or more different class names, but got {names}.")
    return names


def rebuild(
    model: tf.keras.Model, *, inputs: str | None = None, n_qubits: int | None = None, **changes: Any
) -> tf.keras.Model:
    """A copy of `model` with the same weights, which runs its circuit in another way.

    Args:
        model: A classifier, or any functional or sequential model that holds a `ChannelPQC`.
        inputs: `"vectors"`, `"circuits"` or `"mps"`, for a classifier.
        n_qubits: A longer chain, for a classifier with `shared=True`. Its layers are repeated along
            that chain, and it reads the same qubits as before.
        changes: New values for `backend`, `shots`, `noise`, `readout_error`, `gradient`,
            `tolerance` or `seed`.
    """
    for name in changes:
        check_choice("option", name, (*RUN_OPTIONS, "inputs"))
    copies = []
    if n_qubits is not None:
        layout = model.source.get("layout") if isinstance(model, Classifier) else None
        if layout is None or model.kind == "features":
            raise ValueError(
                "Expected a classifier of states with built-in gates for another length."
            )
        if model.quantum.experiment.noise is not None and "noise" not in changes:
            raise ValueError("Expected noise= again, or noise=None, for another length.")
        changes |= {"circuit": qcnn(**layout, length=n_qubits).circuit, "qubits": chain(n_qubits)}

    def copy(layer: Any) -> Any:
        if isinstance(layer, tf.keras.Model):
            return rebuild(layer, **changes)
        if isinstance(layer, ChannelPQC):
            settings = {f.name: getattr(layer.experiment, f.name) for f in fields(layer.experiment)}
            common = {"name": layer.name, "dtype": layer.dtype, "trainable": layer.trainable}
            new = ChannelPQC(**{**settings, "seed": layer.seed, **changes}, **common)
            new.parameters.assign(layer.parameters)
            return new
        config = layer.get_config()
        if isinstance(layer, Head):
            config["shots"] = changes.get("shots", layer.shots)
        copies.append((layer, type(layer).from_config(config)))
        return copies[-1][1]

    if isinstance(model, Classifier):
        if inputs not in (None, model.kind) and "features" in (inputs, model.kind):
            raise ValueError("Expected the same inputs for a model with an encoding as before.")
        stages = [copy(stage) for stage in model.layers[1:]]
        rebuilt = Classifier(
            stages,
            kind=inputs or model.kind,
            classes=model.classes,
            n_features=model.n_features,
            source=model.source,
        )
    elif inputs is None:
        rebuilt = tf.keras.models.clone_model(model, clone_function=copy)
    else:
        raise ValueError("Expected inputs= only for a model from qcnn_classifier.")
    for old, new in copies:
        new.set_weights(old.get_weights())
    if getattr(model, "optimizer", None) is not None:
        rebuilt.compile_from_config(model.get_compile_config())
    return rebuilt
