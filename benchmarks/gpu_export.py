"""Writes our training step as XLA programs: `python -m benchmarks.gpu_export FOLDER [JOB ...]`.

Each is what TensorFlow hands to XLA beside a GPU, and none is needed to write it. A job is
`KIND-QUBITS-BATCH`, with a kind of `cases.network`. `benchmarks.gpu_timing` runs the folder.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

import tfq_qcnn as qc
from benchmarks.cases import UPLOADING, case, features, network

JOBS = (
    *("qcnn-9-40", "qcnn-9-630", "qcnn-12-256", "qcnn-16-32", "qcnn-20-4"),
    *("uploads-8-256", "scaled-8-256", "uploads-12-256", "scaled-12-256"),
)

Step = Callable[..., tuple[tf.Tensor, list[tf.Tensor]]]


def training_step(kind: str, n_qubits: int, dtype: str) -> Step:
    """From the inputs, the labels and the model's weights to the loss and its gradient."""
    symbols = features(n_qubits) if kind in UPLOADING else None
    circuit, _ = network(kind, n_qubits)
    model = qc.qcnn_classifier(n_classes=4, circuit=circuit, features=symbols, dtype=dtype)

    def step(
        inputs: tf.Tensor, labels: tf.Tensor, *weights: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        own = [tf.cast(weight, dtype) for weight in weights]
        with tf.GradientTape() as tape:
            tape.watch(own)
            chances, _ = model.stateless_call(own, model.non_trainable_variables, inputs)
            right = tf.reduce_sum(chances * tf.one_hot(labels, 4, dtype=dtype), 1)
            loss = -tf.reduce_mean(tf.math.log(right))
        return loss, tape.gradient(loss, own)

    return step


def export(job: str, folder: Path) -> None:
    """Writes the program, and the job's arrays with the gradient that a CPU finds in float64."""
    kind, qubits, batch = job.split("-")
    arrays = case(int(qubits), int(batch), kind=kind)
    arrays |= {"labels": np.int32(arrays["labels"]), "channels": np.ones(2, np.float32)}
    inputs = [tf.constant(arrays[name]) for name in ("states", "labels", "parameters", "channels")]
    exact = tf.function(training_step(kind, int(qubits), "float64"), autograph=False)
    np.savez(folder / f"{job}.npz", **arrays, gradient=exact(*inputs)[1][0])

    step = training_step(kind, int(qubits), "float32")
    compiled = tf.function(step, autograph=False, jit_compile=True)
    specs = map(tf.TensorSpec.from_tensor, inputs)
    with mock.patch.object(tf.config, "get_visible_devices", return_value=["GPU"]):
        program = compiled.experimental_get_compiler_ir(*specs)(stage="hlo_serialized")
    (folder / f"{job}.hlo").write_bytes(program)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or JOBS:
        export(name, Path(sys.argv[1]))
