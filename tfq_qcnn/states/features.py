"""Rows of real numbers `(batch, n_features)`, which an encoding turns into states."""

import numpy as np

from tfq_qcnn.checks import Array, refuse_rows, shape_error
from tfq_qcnn.states.kind import Kind, Shape


class Features(Kind):
    """They look like state vectors, so they are only ever known by name. Sizes count features."""

    name, rank, advice = "features", None, "Pass one example a row."

    def shape(self, n_qubits: int) -> tuple[int]:
        return (n_qubits,)

    def dtype(self, precision: str) -> str:
        # Single precision would round a time stamp, say, before it is centred.
        return "float64"

    def n_qubits(self, batch: Array) -> int:
        return batch.shape[-1]

    def check_shape(self, shape: Shape, n_qubits: int) -> None:
        if tuple(shape[1:]) != (n_qubits,):
            raise shape_error("features", f"(batch, {n_qubits})", shape, self.advice)

    def check_values(self, batch: Array) -> None:
        bad = ~(np.isfinite(batch) & np.isreal(batch)).all(axis=1)
        refuse_rows(bad, "Expected finite, real features, but row {} holds others.")
