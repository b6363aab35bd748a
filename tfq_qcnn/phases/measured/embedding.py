"""Each point of a sweep as a few coordinates, with the covariance that shot noise gives them.

A point is first the square root of the frequencies of all outcomes on a few neighbouring spins. The
distance of two points is then Hellinger's, the rate of change is the root of the measurement's
Fisher information, and every outcome has about the same noise. Exact windows get the frequencies
that such a measurement would give, so both have the same ridges.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse.linalg
import scipy.spatial

from tfq_qcnn.checks import TINY, Array
from tfq_qcnn.phases.charts import Chart
from tfq_qcnn.phases.measured.symmetries import Symmetry, symmetries_of
from tfq_qcnn.states.records import Record, misread
from tfq_qcnn.states.windowing import Windowing
from tfq_qcnn.states.windows import Windows, records_of
from tfq_qcnn.trust.tallies import Probe

GROUPS = 20
"""The jackknife leaves out so many groups of shots in turn, which gives a variance to a third."""

# Variances are averaged over so many nearest points, which brings that to a seventh.
_POOLED = 5
_MOST_COMPONENTS = 10
# A component is kept if it exceeds the largest of so many from noise alone.
_SURROGATES = 8
# E sqrt(count + 1/4) is sqrt(E count) to second order.
_ROOT_OFFSET = 0.25
# A setting that a point would have met this often is not missing there by chance.
_SURELY_MET = 15
# What the rounding of a window to single precision leaves of a root.
_ROUNDING = 1e-4
# Added to every count, so that a setting which never came is uniform.
_TRACE = 1e-12
# Whether shots are sorted shows in so many of the first.
_SHOTS_LOOKED_AT = 1000
# Lanczos's method beats a full eigensolver from so many points for each component.
_POINTS_FOR_LANCZOS = 20


class Embedding(NamedTuple):
    """Coordinates `(points, components)`, and their noise `(points, components, components)`."""

    values: Array
    covariances: Array

    def at(self, points: Array) -> "Embedding":
        """The embedding of only these points."""
        return Embedding(self.values[points], self.covariances[points])


class Frequencies(NamedTuple):
    """The outcomes of a probe at each distinct point.

    Attributes:
        counts: `(points, GROUPS, settings, outcomes)`. Exact points have probabilities, in group 0.
        is_measured: `(points,)`.
        symmetries: Those over which the counts are averaged, since no field breaks them.
        has_switches: Whether some runs are the mirror image of their neighbours.
    """

    counts: Array
    is_measured: Array
    symmetries: list[Symmetry]
    has_switches: bool

    @property
    def unseen(self) -> Array:
        """`(points,)`: how far the roots of outcomes that hardly came may be off, squared."""
        totals = self.counts.sum(axis=1).reshape(len(self.counts), -1).clip(0)
        rare = np.exp(-totals[:, totals.any(axis=0)]).sum(axis=1)
        return np.where(self.is_measured, _ROOT_OFFSET * rare / totals.sum(axis=1).clip(1), 0)


def probe_of(windowing: Windowing) -> Probe:
    """Four spins, or three where random bases would spread the counts over 1296 outcomes."""
    is_plain_chain = windowing.stride == 1 and not windowing.patch
    return Probe.within(windowing, 3 if is_plain_chain and not windowing.basis else 4)


def groups_of(record: Record) -> Array:
    """Each shot's group: consecutive shots, so that drift and autocorrelation count as noise.

    Shots that were sorted, or expanded from counts, have lost their order, and are dealt in turn.
    """
    count, some = len(record.outcomes), record.outcomes[:_SHOTS_LOOKED_AT]
    firsts = some[np.r_[True, (some[1:] != some[:-1]).any(axis=1)]]
    has_runs = len(set(map(bytes, firsts))) == len(firsts) < len(some)
    is_sorted = any(np.count_nonzero(np.diff(record.outcomes[:, at])) <= 1 for at in (0, -1))
    shots = np.arange(count)
    if has_runs or is_sorted or count < GROUPS:
        return shots % GROUPS
    return shots * GROUPS // count


def frequencies(windows: Windows, chart: Chart) -> Frequencies:
    """The counts at each distinct point, averaged over any symmetry that runs broke by chance."""
    probe = probe_of(windows.windowing)
    counts, is_measured = _counts(windows, probe, chart.places[1])
    averaged, has_switches = [], False
    for symmetry in symmetries_of(windows.windowing, probe.sites.shape[1]):
        breaking = symmetry.breaking(counts, chart)
        if breaking != "by a field":
            counts = symmetry.averaged(counts)
            averaged.append(symmetry)
        if breaking == "by chance":
            has_switches = True
    return Frequencies(counts, is_measured, averaged, has_switches)


def _counts(windows: Windows, probe: Probe, at: Array) -> tuple[Array, Array]:
    """`Frequencies.counts` and `is_measured`, for windows that lie `at` these distinct points.

    Records of unequal readout errors are all brought to the worst, so that only the states differ.
    """
    records = records_of(windows)
    is_record = np.array([record is not None for record in records])
    shape = probe.probabilities(windows[:1]).shape[1:]
    counts = np.zeros((at.max() + 1, GROUPS if is_record.any() else 1, *shape))
    is_measured = np.bincount(at, is_record) > 0
    is_used = ~is_measured[at]
    if is_used.any():
        np.add.at(counts[:, 0], at[is_used], probe.probabilities(windows[is_used]))
    errors = np.array([record.mean_readout_error if record else (0.0, 0.0) for record in records])
    for record, point, error in zip(records, at, errors):
        if record:
            sites = record.sites(windows.windowing)[:, probe.sites].reshape(-1, len(probe.sites.T))
            own = probe.counts(record, sites, groups_of(record))
            # The counts overlap, and are scaled to one for each place.
            own *= len(np.unique(sites[:, 0])) / len(sites)
            if np.ptp(errors, axis=0).any():
                own = misread(misread(own, _inverse(error)), errors.max(axis=0))
            counts[point, : len(own)] += own
    return counts, is_measured


def _inverse(error: Array) -> Array:
    """The negative chances of misreading that undo those of `error`."""
    return -error / (1 - error.sum())


def embedded(found: Frequencies, chart: Chart) -> Embedding:
    """The principal components of the roots that stand out from the noise. There may be none.

    Each point's own noise is taken off the diagonal of the Gram matrix, where it would pass for a
    signal, and components are counted by Horn's parallel analysis.

    Raises:
        ValueError: If no choice of bases was measured at every point.
    """
    totals = found.counts.sum(axis=1)
    weights = _weights(totals, found.is_measured)
    shots = np.median(totals.sum(axis=(1, 2))[found.is_measured]) if found.is_measured.any() else 0
    offset = _ROOT_OFFSET / shots if shots else 0
    roots = _roots(totals, weights, offset)
    deviations = jackknife(_roots(totals[:, None] - found.counts, weights, offset), found.counts)
    sizes, vectors = _principal(roots, deviations, _MOST_COMPONENTS)
    level = _ROUNDING**2 * len(roots)
    if deviations.any():
        level = max(level, _largest_from_noise(deviations))
    sizes, vectors = sizes[sizes > level], vectors[:, sizes > level]
    directions = (roots - roots.mean(axis=0)).T @ vectors / np.sqrt(sizes)
    counted = np.where(found.is_measured, totals.sum(axis=(1, 2)), np.inf)
    return with_noise(vectors * np.sqrt(sizes), deviations @ directions, counted, chart)


def _largest_from_noise(deviations: Array) -> float:
    """The largest component of surrogates that add up each point's deviations with random signs."""
    random, sizes = np.random.default_rng(0), []
    for _ in range(_SURROGATES):
        signs = random.choice([-1.0, 1.0], deviations.shape[:2])
        noise = np.einsum("pg,pgf->pf", signs, deviations)
        sizes.append(_principal(noise, deviations, 1)[0][0])
    return max(sizes)


def _weights(totals: Array, is_measured: Array) -> Array:
    """Each setting's share of the shots, or 0 if some point left it out by design."""
    by_setting = totals.sum(axis=2)[is_measured if is_measured.any() else slice(None)]
    shots = by_setting.sum(axis=1, keepdims=True)
    shares = (by_setting / shots.clip(TINY)).mean(axis=0)
    shares[((by_setting == 0) & (shots * shares >= _SURELY_MET)).any(axis=0)] = 0
    if not shares.any() or not shots.all():
        raise ValueError(
            "Expected bases in which whole windows were measured at every point of the sweep, but "
            "there are none. Discover the records of each basis on their own."
        )
    return shares / shares.sum()


def _roots(counts: Array, weights: Array, offset: float) -> Array:
    """From `(..., settings, outcomes)` to `(..., features)`. An empty setting counts as uniform."""
    counts = counts[..., weights > 0, :].clip(0) + _TRACE
    shares = counts / counts.sum(axis=-1, keepdims=True) * weights[weights > 0, None]
    return np.sqrt(shares + offset).reshape(*counts.shape[:-2], -1)


def jackknife(left_out: Array, counts: Array) -> Array:
    """Deviations `(points, groups, features)` whose squares add up to the variance.

    Args:
        left_out: The estimates without each group.
        counts: `(points, groups, ...)`, of which an empty group does not count.
    """
    is_filled = counts.reshape(*counts.shape[:2], -1).any(axis=2)[..., None]
    number = is_filled.sum(axis=1, keepdims=True).clip(1)
    mean = left_out.sum(axis=1, keepdims=True, where=is_filled) / number
    return np.where(is_filled, left_out - mean, 0) * np.sqrt((number - 1) / number)


def _principal(values: Array, deviations: Array, most: int) -> tuple[Array, Array]:
    """The largest eigenvalues of the centred Gram matrix without its noise, and their vectors."""
    count, centred = len(values), values - values.mean(axis=0)
    noise = np.einsum("pgf,pgf->p", deviations, deviations)[:, None]

    def gram(vectors: Array) -> Array:
        """The product with that matrix, which would have an entry for each pair of points."""
        columns = vectors.reshape(count, -1)
        own = noise * (columns - columns.mean(axis=0))
        return centred @ (centred.T @ columns) - (own - own.mean(axis=0))

    start = np.cos(np.arange(count))
    if count > _POINTS_FOR_LANCZOS * most and gram(start).any():
        operator = scipy.sparse.linalg.LinearOperator((count, count), gram, dtype=float)
        sizes, vectors = scipy.sparse.linalg.eigsh(operator, most, which="LA", v0=start, tol=1e-6)
    else:
        sizes, vectors = np.linalg.eigh(gram(np.eye(count)))
    return sizes[::-1][:most], vectors[:, ::-1][:, :most]


def with_noise(values: Array, deviations: Array, counts: Array, chart: Chart) -> Embedding:
    """Coordinates with the covariance of their `deviations`, pooled over neighbouring points.

    Args:
        values: `(points, components)`.
        deviations: From `jackknife`.
        counts: `(points,)`: what each variance is inversely proportional to, or infinity.
        chart: Where the points lie.
    """
    places, is_measured = chart.places[0], np.isfinite(counts)
    covariances = np.zeros((*values.shape, values.shape[1]))
    if is_measured.any():
        own, counted = deviations[is_measured], counts[is_measured, None, None]
        ranks = np.arange(min(_POOLED, is_measured.sum())) + 1
        nearest = scipy.spatial.KDTree(places[is_measured]).query(places[is_measured], ranks)[1]
        pooled = (own.mT @ own * counted)[nearest].mean(axis=1)
        # Identical shots show no variance, although the next might differ.
        floor = np.eye(values.shape[1]) / 4 / np.sqrt(counted)
        covariances[is_measured] = (pooled + floor) / counted
    return Embedding(values, covariances + _ROUNDING**2 * np.eye(values.shape[1]))
