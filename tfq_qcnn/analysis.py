"""What a trained model says about a phase diagram, as numbers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.spatial
from numpy.typing import NDArray

from tfq_qcnn.checks import refuse_rows, shape_error
from tfq_qcnn.circuits.readout import EMPTY
from tfq_qcnn.datasets import Examples
from tfq_qcnn.datasets.labels import are_named, numbers

Array = NDArray[Any]

TRIANGLE = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, np.sqrt(0.75)]])


@dataclass(frozen=True)
class Chart:
    """Coordinates for couplings that lie on a line, in a plane or in a triangle of fixed sum.

    Attributes:
        points: The examples' coordinates, of shape `(count, 1)` or `(count, 2)`.
        names: The coupling along each axis, or at each corner of the triangle.
        forward: Takes couplings to coordinates.
        inverse: Takes coordinates, with a 1 after them, to couplings.
    """

    points: Array
    names: list[str]
    forward: Array
    inverse: Array

    @staticmethod
    def fits(examples: Examples) -> bool:
        """Whether the examples have couplings that lie on a line or in a plane."""
        return examples.family is not None and _rank(examples.couplings) in (1, 2)

    @classmethod
    def of(cls, examples: Examples) -> "Chart":
        if examples.family is None:
            raise ValueError("Expected examples with couplings, such as those of datasets.sweep.")
        couplings, names = examples.couplings, list(examples.family.terms)
        varying = np.flatnonzero(np.ptp(couplings, axis=0) > 1e-12)
        moving = couplings[:, varying]
        rank = _rank(moving)
        if rank not in (1, 2):
            raise ValueError(
                f"Expected couplings on a line or in a plane, but they span {rank} dimensions."
            )
        if (
            (rank, len(varying)) == (2, 3)
            and np.ptp(moving.sum(axis=1)) < 1e-9
            and moving.min() >= 0
        ):
            axes, placing = varying, TRIANGLE / moving[0].sum()
        else:
            axes = varying[-1:]
            if rank == 2:
                axes = next(
                    np.array([a, axes[0]])
                    for a in varying
                    if _rank(couplings[:, [a, axes[0]]]) == 2
                )
            placing = np.eye(rank)
        forward = np.eye(len(names))[:, axes] @ placing
        points = couplings @ forward
        inverse = np.linalg.lstsq(np.c_[points, np.ones(len(points))], couplings)[0]
        return cls(points, [names[axis] for axis in axes], forward, inverse)

    def couplings(self, points: Array) -> Array:
        """The couplings at coordinates of shape `(..., 1)` or `(..., 2)`."""
        return (points @ self.inverse[:-1] + self.inverse[-1]).round(12)

    def neighbours(self) -> Array:
        """Pairs of examples that lie next to each other, of shape `(pairs, 2)`."""
        if self.points.shape[1] == 1:
            order = np.argsort(self.points[:, 0], kind="stable")
            return np.c_[order[:-1], order[1:]]
        scaled = self.points / np.ptp(self.points, axis=0)
        triangles = scipy.spatial.Delaunay(scaled).simplices
        edges = np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
        # Slivers along the rim join points that are far apart.
        lengths = np.linalg.norm(scaled[edges[:, 0]] - scaled[edges[:, 1]], axis=1)
        return edges[lengths <= 3 * np.median(lengths)]


def _rank(values: Array) -> int:
    return int(np.linalg.matrix_rank(values - values.mean(axis=0), tol=1e-9)) if values.size else 0


def predictions(model: Any, examples: Examples) -> tuple[Array, tuple[str, ...]]:
    """Class probabilities and class names, from a Keras model or from its predictions."""
    values = (
        model.predict(examples.states, verbose=0)
        if hasattr(model, "predict")
        else np.asarray(model)
    )
    if values.ndim != 2 or len(values) != len(examples):
        raise shape_error(
            "probabilities", f"({len(examples)}, classes)", values.shape, "Pass one row an example."
        )
    refuse_rows(~np.isfinite(values).all(axis=1), "Example {} has no class, but NaN.")
    own = getattr(model, "classes", ())
    names = (own if are_named(own) else examples.classes or numbers(values.shape[1]))[
        : values.shape[1]
    ]
    # The paper's recipe has a spare fourth outcome, which is no class.
    return values[:, : len(names)], names


def boundaries(model: Any, examples: Examples) -> pd.DataFrame:
    """Where the predicted class changes, by interpolation between neighbouring examples.

    Args:
        model: A classifier, or its probabilities for `examples`.
        examples: Ground states along a line or over a plane.

    Returns:
        A row for each crossing, with its couplings and the classes `from` and `to`.
    """
    values, names = predictions(model, examples)
    pairs, best = Chart.of(examples).neighbours(), values.argmax(axis=1)
    a, b = pairs[best[pairs[:, 0]] != best[pairs[:, 1]]].T
    # Logits still vary smoothly where probabilities have saturated.
    logits = np.log(values.astype(float).clip(1e-37))
    lead_a = logits[a, best[a]] - logits[a, best[b]]
    lead_b = logits[b, best[b]] - logits[b, best[a]]
    share = (lead_a / (lead_a + lead_b))[:, None]
    crossings = examples.couplings[a] + share * (examples.couplings[b] - examples.couplings[a])
    assert examples.family is not None
    table = pd.DataFrame(crossings, columns=list(examples.family.terms))
    return table.assign(**{"from": np.take(names, best[a]), "to": np.take(names, best[b])})


class Channels(NamedTuple):
    """What each channel does.

    Attributes:
        weights: `(channels,)`, or `None` for a head that has none.
        probabilities: `(count, channels)`: how often each channel occurs for each input.
        distributions: `(count, channels, outcomes)`: the outcome within each channel, or zeros.
    """

    weights: Array | None
    probabilities: Array
    distributions: Array


def channels(model: Any, states: Any) -> Channels:
    """The weight, probability and class distribution of each channel of a classifier."""
    tables = model.tables(states)
    reached = tables.sum(axis=2, keepdims=True)
    weights = getattr(model.head, "channel_weights", None)
    within = np.divide(tables, reached, out=np.zeros_like(tables), where=reached >= EMPTY)
    return Channels(None if weights is None else weights.numpy(), reached[:, :, 0], within)
