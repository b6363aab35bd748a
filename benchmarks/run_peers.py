"""TensorCircuit-NG and PennyLane under JAX jit: `python -m benchmarks.run_peers LIBRARY`.

Both get what an expert would give them: all gates of a pair fused into one matrix, those matrices
built together, one table of probabilities, and single precision.
"""

import functools
import sys

import jax
import jax.numpy as jnp
import optax

from benchmarks.timing import serve

if sys.argv[1] == "tensorcircuit":
    import tensorcircuit as tc

    tc.set_backend("jax")
else:
    import pennylane as qml


def classifier(case):
    n_qubits = case["states"].shape[1].bit_length() - 1
    pairs, measured = case["pairs"].tolist(), case["measured"].tolist()

    def tensorcircuit(gates, state):
        circuit = tc.Circuit(n_qubits, inputs=state)
        for pair, gate in zip(pairs, gates):
            circuit.any(*pair, unitary=gate)
        final = circuit.state().reshape([2] * n_qubits)
        return jnp.einsum(final.real**2 + final.imag**2, range(n_qubits), measured)

    def pennylane(gates, states):
        qml.StatePrep(states, wires=range(n_qubits))
        for pair, gate in zip(pairs, gates):
            qml.QubitUnitary(gate, wires=pair)
        return qml.probs(measured)

    if sys.argv[1] == "tensorcircuit":
        simulate = jax.vmap(tensorcircuit, (None, 0))
    else:
        simulate = qml.QNode(
            pennylane, qml.device("default.qubit", wires=n_qubits), interface="jax"
        )

    def predict(weights, states):
        parameters, channels = weights
        turning = jnp.exp(1j * case["rates"] * parameters[case["places"]]) - 1
        factors = jnp.eye(4) + turning[..., None, None] * case["projectors"]
        gates = functools.reduce(lambda before, after: after @ before, jnp.unstack(factors, axis=1))
        table = simulate(gates, states.astype(jnp.complex64)).reshape(-1, 2, 4)
        return jax.nn.softmax(
            jnp.einsum("k,bki->bi", channels, table / table.sum(2, keepdims=True))
        )

    def loss(weights, states, labels):
        return -jnp.log(predict(weights, states)[jnp.arange(len(labels)), labels]).mean()

    weights = jnp.array(case["parameters"]), jnp.ones(2)
    return predict, loss, weights, jnp.array(case["states"]), jnp.array(case["labels"])


def step(case):
    _, loss, *arguments = classifier(case)
    compiled = jax.jit(jax.value_and_grad(loss))
    return lambda: jax.block_until_ready(compiled(*arguments))[0]


def predict(case):
    function, _, weights, states, _ = classifier(case)
    compiled = jax.jit(function)
    return lambda: jax.device_get(compiled(weights, states))[:, 0].mean()


def fit(case):
    _, loss, weights, states, labels = classifier(case)
    adam = optax.adam(0.01, eps=1e-7)

    @jax.jit
    def update(weights, moments, states, labels):
        value, gradient = jax.value_and_grad(loss)(weights, states, labels)
        change, moments = adam.update(gradient, moments)
        return optax.apply_updates(weights, change), moments, value

    def train():
        jax.clear_caches()
        current, moments, losses = weights, adam.init(weights), []
        for _ in range(300):
            current, moments, value = update(current, moments, states, labels)
            losses.append(value)
        return jax.block_until_ready(losses)[10]

    return train


serve({"step": step, "predict": predict, "served": predict, "fit": fit, "fit_batches": fit})
