"""Corrections for having looked in many places."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.stats import norm

from urfield.cmb import harmonics
from urfield.cmb.fnl.estimates import Estimate

_DRAWS = 100_000


class Peak(NamedTuple):
    """The most extreme point of a scan. Both p-values are two-sided."""

    where: int
    score: float
    local_p: float
    global_p: float
    """The chance that a Gaussian sky gives so high a peak anywhere in the scan."""


def look_elsewhere(scores: ArrayLike, correlation: ArrayLike) -> Peak:
    """For Gaussian estimates over their errors, with this correlation matrix."""
    scores, random = np.asarray(scores, float), np.random.default_rng(0)
    where = int(np.abs(scores).argmax())
    height, local = abs(scores[where]), float(2 * norm.sf(abs(scores[where])))
    # Every draw has one point above the height, and counts for less if it has more (Owen, Maximov &
    # Chertkov 2019). That is as precise at 8 sigma as at 2.
    matrix, count = np.asarray(correlation, float), _DRAWS // max(1, len(scores) // 30)
    draws, raised = (
        random.standard_normal((count, len(scores))),
        random.integers(len(scores), size=count),
    )
    draws = draws @ harmonics.root(matrix)
    above = norm.isf(max(local / 2, 1e-300) * (1 - random.random(count)))
    draws += (above - draws[np.arange(count), raised])[:, None] * matrix[raised]
    crossings = np.maximum((np.abs(draws) >= height).sum(axis=1), 1)
    return Peak(
        where,
        float(scores[where]),
        local,
        min(1.0, local * len(scores) * float(np.mean(1 / crossings))),
    )


def scan(by_lmax: Mapping[int, Mapping[str, Estimate]]) -> tuple[str, Peak]:
    """The highest peak over every shape and lmax, and where it is."""
    points = {
        f"{shape} up to l = {lmax}": found
        for lmax, own in by_lmax.items()
        for shape, found in own.items()
    }
    alike = np.atleast_2d(np.corrcoef([found.simulated for found in points.values()]))
    peak = look_elsewhere([found.value / found.sigma for found in points.values()], alike)
    return list(points)[peak.where], peak


def rank_among(scores: NDArray[np.float64], simulated: NDArray[np.float64]) -> Peak:
    """The same for scores that need not be Gaussian, from simulations (simulations, points)."""
    where, sizes = int(np.abs(scores).argmax()), np.abs(simulated)
    higher = sizes >= abs(scores[where])
    chances = (
        (1 + hits.sum()) / (1 + len(sizes)) for hits in (higher[:, where], higher.any(axis=1))
    )
    return Peak(where, float(scores[where]), *map(float, chances))


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's (1979) adjustment: a level applied to it bounds the chance of any false alarm."""
    p_values = np.asarray(p_values, float)
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)
