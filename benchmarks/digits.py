"""All ten classes of scikit-learn's handwritten digits: `python -m benchmarks.digits`."""

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

import tfq_qcnn as qc
from benchmarks.__main__ import show
from tfq_qcnn.studies.settings import Training
from tfq_qcnn.workers import workers


def run(head, seed):
    import tensorflow as tf

    from tfq_qcnn.studies.fitting import fit, scores

    pixels, digits = load_digits(return_X_y=True)
    examples = qc.datasets.Examples(np.float32(pixels / 16), digits, tuple("0123456789"))
    train, test = examples.split(0.25, seed)
    if head == "classical":
        tf.keras.utils.set_random_seed(seed)
        layers = tf.keras.layers.Dense(6, "tanh"), tf.keras.layers.Dense(10, "softmax")
        model = tf.keras.Sequential([tf.keras.Input((64,)), *layers])
    else:
        encoding = {"encoding": "amplitude", "n_features": 64}
        model = qc.qcnn_classifier(6, 10, head=head, depth=8, seed=seed, **encoding)
    fit(model, train, train[:0], Training(epochs=100))
    found = scores(model.predict(test.states, verbose=0), test, "test")
    return {"head": head, "weights": model.count_params(), **found}


if __name__ == "__main__":
    from benchmarks import digits

    heads = ("plain", "dense", "temperature", "attention", "classical")
    jobs = [(head, seed) for head in heads for seed in range(3)]
    with workers(len(jobs), "tfq_qcnn.models") as (pool, _):
        results = pd.DataFrame(pool.map(digits.run, *zip(*jobs)))
    show("Digits, three seeds", results.groupby("head", sort=False).mean().reset_index())
