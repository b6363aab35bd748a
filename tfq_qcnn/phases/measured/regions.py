"""Parts of a sweep, and the rate of change in them at any bandwidth.

The rate is the gradient of a local linear fit, at bandwidths from one step to a fifth of the sweep,
as in Chaudhuri and Marron's SiZer.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse
import scipy.spatial

from tfq_qcnn.checks import Array
from tfq_qcnn.phases.charts import Chart
from tfq_qcnn.phases.measured.embedding import Embedding

# A kernel of this share of an edge's length sees little but the edge's two ends.
_NARROWEST = 0.35
# The first bandwidth in steps, the factor to the next, and the last as a share of the region.
_FIRST, _WIDER, _WIDEST = 0.55, 1.6, 0.2
# The Gaussian kernel is cut off at so many bandwidths.
_REACH = 3.5
# Wider kernels than so many steps cost much in a plane, and blur its corners.
_WIDEST_IN_A_PLANE = 6
# Between so many fits in a bandwidth, interpolating the rate is off by about a ten-thousandth.
_FITS_A_BANDWIDTH = 50
# The kernels of so many edges take tens of megabytes.
_EDGES_AT_ONCE = 256
# Along a direction with less than this share of a kernel's spread, no slope can be told.
_NO_SPREAD = 1e-3
# An edge is compared with this quantile of those that it touches, a few of which cross its wall.
_MOST_EDGES = 0.6


class Rates(NamedTuple):
    """The rate of change at each edge `(edges,)`, over the whole width of the sweep."""

    values: Array
    errors: Array


@dataclass(frozen=True, eq=False)
class Region:
    """Some of a sweep's distinct points.

    Attributes:
        chart: The whole sweep.
        members: The points' numbers in it, rising.
    """

    chart: Chart
    members: Array

    @functools.cached_property
    def edges(self) -> Array:
        """The pairs `(edges, 2)` of neighbours, as indices into `members`."""
        pairs = self.chart.neighbours
        return np.searchsorted(self.members, pairs[np.isin(pairs, self.members).all(axis=1)])

    @functools.cached_property
    def places(self) -> Array:
        """`(members, axes)`, in widths of the sweep."""
        return self.chart.places[0][self.members]

    @functools.cached_property
    def middles(self) -> Array:
        """`(edges, axes)`: the middle of each edge."""
        return self.places[self.edges].mean(axis=1)

    @functools.cached_property
    def _steps(self) -> Array:
        """The usual step along each axis, in which kernels are round."""
        if self.chart.ticks:
            return np.array([np.median(np.diff(ticks)) for ticks in self.chart.ticks])
        lengths = np.linalg.norm(np.subtract(*self.places[self.edges.T]), axis=1)
        return np.full(self.places.shape[1], np.median(lengths))

    @functools.cached_property
    def _tree(self) -> scipy.spatial.KDTree:
        return scipy.spatial.KDTree(self.places / self._steps)

    def bandwidths(self) -> Iterator[float]:
        """0, and then ever wider ones, in steps."""
        yield 0.0
        bandwidth, widest = _FIRST, _WIDEST * (np.ptp(self.places, axis=0) / self._steps).max()
        if len(self._steps) > 1:
            widest = min(widest, _WIDEST_IN_A_PLANE)
        while bandwidth <= widest:
            yield bandwidth
            bandwidth *= _WIDER

    def independent_places(self, bandwidth: float) -> float:
        """How many kernels of this bandwidth fit side by side in the whole sweep."""
        count, n_axes = self.chart.places[0].shape
        return count / np.hypot(1, np.sqrt(2 * np.pi) * bandwidth) ** n_axes

    def gradients(
        self, bandwidth: float, at: Array | slice = slice(None)
    ) -> list[scipy.sparse.csr_array]:
        """For each axis, the matrix `(edges, members)` that gives the local linear fit's slope.

        Args:
            bandwidth: The kernel's, in steps.
            at: The edges that are wanted, by default all.
        """
        spots, middles = self._tree.data, self.middles[at] / self._steps
        lengths = np.linalg.norm(np.subtract(*spots[self.edges[at].T]), axis=1)
        # In a plane, even a short edge has to see the points beside it.
        widths = np.hypot(bandwidth, _NARROWEST * lengths.clip(spots.shape[1] - 1))
        near = self._tree.query_ball_point(middles, _REACH * widths)
        counts = np.array([*map(len, near)])
        starts = np.r_[0, counts.cumsum()]
        columns = np.fromiter(itertools.chain.from_iterable(near), int, starts[-1])

        # Along the last axis, each edge has a run of the points that are near it.
        def spread(by_edge: Array) -> Array:
            return np.repeat(by_edge, counts, -1)

        def summed(by_point: Array) -> Array:
            return np.add.reduceat(by_point, starts[:-1], -1)

        offsets = spots.T.take(columns, 1) - spread(middles.T)
        weights = np.exp(-(offsets**2).sum(axis=0) / spread(2 * widths**2))
        weights /= spread(summed(weights))
        offsets -= spread(summed(weights * offsets))
        weighted = weights * offsets
        moments = summed(weighted[:, None] * offsets).T
        inverses = np.linalg.pinv(moments, rcond=_NO_SPREAD, hermitian=True) / self._steps
        slopes = np.einsum("abp,bp->ap", spread(inverses.T), weighted)
        shape = len(middles), len(spots)
        return [scipy.sparse.csr_array((own, columns, starts), shape) for own in slopes]

    def rates(self, embedding: Embedding, bandwidth: float) -> Rates:
        """The norm of the gradient, whose error is at most that of its noisiest component."""
        if bandwidth < 2 * _FITS_A_BANDWIDTH:
            return self._rates(embedding, bandwidth, np.arange(len(self.edges)))
        # Only a long line has such a kernel. A fit at every edge would cost its length squared.
        x = self.middles[:, 0]
        cells = x / self._steps // (bandwidth / _FITS_A_BANDWIDTH)
        at = np.union1d(np.unique(cells, return_index=True)[1], [len(x) - 1])
        values, errors = self._rates(embedding, bandwidth, at)
        return Rates(np.interp(x, x[at], values), np.interp(x, x[at], errors))

    def _rates(self, embedding: Embedding, bandwidth: float, at: Array) -> Rates:
        (values, covariances), squares, variances = embedding.at(self.members), [], []
        noise = np.einsum("pkk->pk", covariances).copy()
        for first in range(0, len(at), _EDGES_AT_ONCE):
            gradients = self.gradients(bandwidth, at[first : first + _EDGES_AT_ONCE])
            squares.append(sum(((gradient @ values) ** 2).sum(axis=1) for gradient in gradients))
            variances.append(np.max([gradient**2 @ noise for gradient in gradients], axis=(0, 2)))
        return Rates(np.sqrt(np.hstack(squares)), np.sqrt(np.hstack(variances)))

    def steps(self, embedding: Embedding, edges: Array) -> Rates:
        """The rate from one end of each of `edges` `(edges, 2)` to the other, with no smoothing."""
        values, covariances = embedding.at(self.members[edges.T])
        lengths = np.linalg.norm(np.subtract(*self.places[edges.T]), axis=1)
        errors = np.sqrt(np.einsum("pekk->ek", covariances).max(axis=1))
        return Rates(np.linalg.norm(np.subtract(*values), axis=1) / lengths, errors / lengths)

    def steepness(self, embedding: Embedding, edge: int) -> float:
        """How many times as fast, at least, the data change along an edge as along most beside it.

        The edge is taken two standard errors lower, and the others one higher.
        """
        touching = np.flatnonzero(np.isin(self.edges, self.edges[edge]).any(axis=1))
        rates, errors = self.steps(embedding, self.edges[[edge, *touching[touching != edge]]])
        others = (rates + errors)[1:] if len(rates) > 1 else errors
        return float((rates[0] - 2 * errors[0]) / np.quantile(others, _MOST_EDGES))
