"""All ten classes of scikit-learn's handwritten digits: `python -m benchmarks.digits`."""

import numpy as np
from sklearn.datasets import load_digits

import tfq_qcnn as qc
from benchmarks.__main__ import show
from benchmarks.fits import table


def run(head, seed):
    import tensorflow as tf

    pixels, digits = load_digits(return_X_y=True)
    examples = qc.datasets.Examples(np.float32(pixels / 16), digits, kind="features")
    train, test = examples.split(0.25, seed)
    if head == "classical":
        tf.keras.utils.set_random_seed(seed)
        layers = tf.keras.layers.Dense(6, "tanh"), tf.keras.layers.Dense(10, "softmax")
        model = tf.keras.Sequential([tf.keras.Input((64,)), *layers])
    else:
        encoding = {"encoding": "amplitude", "n_features": 64}
        model = qc.qcnn_classifier(6, 10, head=head, depth=8, seed=seed, **encoding)
    data = qc.batches(train.states, train.labels, batch_size=96, seed=seed)
    rate = tf.keras.optimizers.schedules.CosineDecay(0.03, 100 * data["steps_per_epoch"])
    model.compile(
        tf.keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    model.fit(**data, epochs=100, verbose=0)
    loss, accuracy = model.evaluate(test.states, test.labels, verbose=0)
    return [{"head": head, "weights": model.count_params(), "loss": loss, "accuracy": accuracy}]


if __name__ == "__main__":
    from benchmarks import digits

    heads = ("plain", "dense", "temperature", "attention", "evidence", "classical")
    results = table(digits.run, [(head, seed) for head in heads for seed in range(3)])
    show("Digits, three seeds", results.groupby("head", sort=False).mean().reset_index())
