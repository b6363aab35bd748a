"""TensorCircuit-NG and PennyLane under JAX jit: `python -m benchmarks.run_peers LIBRARY`.

Both get what an expert would give them: all gates of a pair fused into one matrix, those matrices
built together, one table of probabilities, and single precision. Density matrices go through their
own simulators. `operators` is no such simulator, but our method written by hand on TensorCircuit.
"""

import functools
import sys

import jax
import jax.numpy as jnp
import optax

from benchmarks.timing import serve


def classifier(library, case):
    # Each process imports one library only, which keeps its peak memory honest.
    if library == "pennylane":
        import pennylane as qml
    else:
        import tensorcircuit as tc

        tc.set_backend("jax")

    n_qubits = case["turns"].shape[1]
    pairs, measured = case["pairs"].tolist(), case["measured"].tolist()
    mixed = case["states"].ndim == 3

    def tensorcircuit(gates, state):
        circuit = tc.DMCircuit(n_qubits, dminputs=state) if mixed else tc.Circuit(n_qubits, state)
        for pair, gate in zip(pairs, gates):
            circuit.any(*pair, unitary=gate)
        final = circuit.state()
        chances = final.diagonal().real if mixed else final.real**2 + final.imag**2
        return jnp.einsum(chances.reshape([2] * n_qubits), range(n_qubits), measured)

    def operators(gates, states):
        circuit = tc.Circuit(n_qubits)
        for pair, gate in zip(pairs, gates):
            circuit.any(*pair, unitary=gate)
        rows = circuit.matrix().reshape([2] * n_qubits + [-1])
        rows = jnp.moveaxis(rows, measured, range(3)).reshape(8, -1, 2**n_qubits)
        return (states.reshape(len(states), -1) @ (rows.mT @ rows.conj()).reshape(8, -1).T).real

    def pennylane(gates, states):
        (qml.QubitDensityMatrix if mixed else qml.StatePrep)(states, wires=range(n_qubits))
        for pair, gate in zip(pairs, gates):
            qml.QubitUnitary(gate, wires=pair)
        return qml.probs(measured)

    if library == "pennylane":
        device = qml.device("default.mixed" if mixed else "default.qubit", wires=n_qubits)
        one = qml.QNode(pennylane, device, interface="jax")
        simulate = jax.vmap(one, (None, 0)) if mixed else one
    else:
        one = tensorcircuit
        simulate = operators if library == "operators" else jax.vmap(one, (None, 0))

    def uploading(gates, parameters, features):
        """Each upload is fused into the first layer of gates after it, which covers all qubits."""
        scales = parameters[-3 * n_qubits :] if case["kind"] == "scaled" else jnp.ones(3 * n_qubits)

        def table(features):
            halves = scales.reshape(3, -1) * features / 2
            cos, sin = jnp.cos(halves), jnp.sin(halves)
            turns = jnp.stack([cos, -sin, sin, cos], -1).reshape(3, n_qubits, 2, 2)
            own = [
                gate @ jnp.kron(*turns[index // (n_qubits - 1), a : a + 2]) if a % 2 == 0 else gate
                for index, (gate, (a, _)) in enumerate(zip(gates, pairs))
            ]
            return one(own, jnp.eye(1, 2**n_qubits, dtype=jnp.complex64)[0])

        return jax.vmap(table)(features)

    def predict(weights, states):
        parameters, channels = weights
        turning = jnp.exp(1j * case["rates"] * parameters[case["places"]]) - 1
        factors = jnp.eye(4) + turning[..., None, None] * case["projectors"]
        gates = functools.reduce(lambda before, after: after @ before, jnp.unstack(factors, axis=1))
        if case["kind"] in ("uploads", "scaled"):
            table = uploading(gates, parameters, states).reshape(-1, 2, 4)
        else:
            table = simulate(gates, states.astype(jnp.complex64)).reshape(-1, 2, 4)
        return jax.nn.softmax(
            jnp.einsum("k,bki->bi", channels, table / table.sum(2, keepdims=True))
        )

    def loss(weights, states, labels):
        return -jnp.log(predict(weights, states)[jnp.arange(len(labels)), labels]).mean()

    weights = jnp.array(case["parameters"]), jnp.ones(2)
    return predict, loss, weights, jnp.array(case["states"]), jnp.array(case["labels"])


def step(library, case):
    _, loss, *arguments = classifier(library, case)
    compiled = jax.jit(jax.value_and_grad(loss))
    if case["states"].nbytes > 2**27 and library != "operators":
        # What their backward pass keeps of the whole batch would not fit in memory.
        weights, *data = arguments
        parts = list(zip(*(jnp.split(array, 21) for array in data)))
        return lambda: sum(jax.block_until_ready(compiled(weights, *p))[0] for p in parts) / 21
    return lambda: jax.block_until_ready(compiled(*arguments))[0]


def predict(library, case):
    function, _, weights, states, _ = classifier(library, case)
    compiled = jax.jit(function)
    return lambda: jax.device_get(compiled(weights, states))[:, 0].mean()


def fit(library, case):
    _, loss, weights, states, labels = classifier(library, case)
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


if __name__ == "__main__":
    jobs = {"step": step, "predict": predict, "served": predict, "fit": fit}
    serve({name: functools.partial(job, sys.argv[1]) for name, job in jobs.items()})
