"""What a classifier remembers of its training inputs, to tell the unfamiliar from them."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfq_qcnn.checks import Array
from tfq_qcnn.engines.samplers import as_vectors
from tfq_qcnn.phases.familiarity import Memory, kept_rows, of_states, of_tables
from tfq_qcnn.states import kind_of

_MOST_BYTES = 2**27


class Recollection:
    """Holds some training inputs until their fingerprints are first needed, which spares `fit`."""

    def __init__(self, stages: Sequence[Any]) -> None:
        self._stages = stages
        self.held: Memory | Array | None = None

    def keep(self, inputs: Array) -> None:
        table_size = math.prod(self._stages[-2].compute_output_shape([1]))
        count = min(len(inputs), max(_MOST_BYTES // inputs[:1].nbytes, 2))
        rows = kept_rows(count, table_size) * len(inputs) // count
        self.held = inputs[rows]

    def recalled(self) -> Memory:
        if isinstance(self.held, np.ndarray):
            states = of_states(self.held) if len(self._stages) == 2 else None
            self.held = Memory(of_tables(self._tables(self.held)), states)
        if self.held is None:
            raise ValueError(
                "This model does not know its training inputs. Pass them to model.remember."
            )
        return self.held

    def knows(self, inputs: Array, shots: Any) -> Array:
        memory = self.recalled()
        if memory.states is None or kind_of(inputs.shape).name == "circuits":
            return memory.knows_tables(self._tables(inputs))
        return memory.knows_states(inputs, shots)

    def _tables(self, inputs: Any) -> Array:
        """Without shots, and never from a sampler."""
        *encoding, quantum, _ = self._stages
        for stage in encoding:
            inputs = stage(inputs)
        engine = quantum.engine(kind_of(inputs.shape).name)
        if engine.measures and inputs.dtype == object:
            inputs = as_vectors(tf.constant(inputs), quantum.qubits)
        if engine.measures:
            quantum = quantum.changed(backend="auto", noise=None, shots=None)
        run = tf.function(functools.partial(quantum.table), autograph=False)
        return run(inputs, tf.convert_to_tensor(quantum.parameters), None, False).numpy()

    def stored(self) -> Any:
        return None if self.held is None else self.recalled().stored()

    def restore(self, stored: Any) -> None:
        self.held = stored and Memory.restored(stored)
