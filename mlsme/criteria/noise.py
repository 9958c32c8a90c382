"""The noise variances by which penalties are scaled."""

from typing import NamedTuple

import numpy as np

from mlsme._types import Floats, Mask
from mlsme.criteria.scores import LOGARITHMIC, PERFECT_FIT, Rule, score_all
from mlsme.moments.moments import Moments
from mlsme.moments.subsets import Q1, K, R, fit_subsets


class Noise(NamedTuple):
    """One value for each sample of a batch."""

    sigma2: Floats  # σ̂², of the outcome about the true covariates
    s2: Floats  # s², of the outcome about the observed ones
    admissible: Mask  # Whether the model that they come from is.


def noise(moments: Moments, columns: Mask | None = None) -> Noise:
    """σ̂² = min(|RSS/(n − k) − q₁/n|, s²) from the full model, or from k given columns.

    Where that model is inadmissible, σ̂² = s². The paper's (RSS − q₁)/(n − p) is often negative,
    which would turn the penalty into a reward.
    """
    model = np.ones((1, moments.p), dtype=np.bool_) if columns is None else columns[None]
    n, least = moments.n, PERFECT_FIT * moments.total
    ols = fit_subsets(moments.naive, model, coefs=False).stats[..., 0, :]
    s2 = np.maximum(ols[..., R] / (n - ols[..., K]), least)
    if moments.naive is moments:
        return Noise(s2, s2, s2 > 0)
    fit = fit_subsets(moments, model, coefs=False).stats[..., 0, :]
    corrected = abs((fit[..., R] + fit[..., Q1]) / (n - fit[..., K]) - fit[..., Q1] / n)
    return Noise(np.fmin(np.maximum(corrected, least), s2), s2, fit[..., K] > 0)


def pilot(moments: Moments, sets: Mask, p: int) -> Mask:
    """The listed set that stands in for the full model when there are p ≥ n columns.

    It is the least-squares fit with the lowest extended BIC among those that leave half of
    the rows for the residuals; that criterion needs no variance of its own.
    """
    n, stats = moments.n, fit_subsets(moments.naive, sets, coefs=False).stats
    rule = Rule(LOGARITHMIC, np.asarray(np.log(n) + 2 * np.log(p)))
    scores = score_all(rule, n, moments.total, stats)
    smallest = float(np.nanmin(stats[:, K]))
    chosen: Mask = sets[np.where(stats[:, K] <= max(n / 2, smallest), scores, np.inf).argmin()]
    return chosen
