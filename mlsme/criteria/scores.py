"""The score of a subset from its statistics: the one routine behind every search."""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from mlsme._jit import kernel, step
from mlsme._types import Floats
from mlsme.moments.subsets import Q1, Q2, Q3, T1, T2, K, R

# The forms of a score: r + B + weight·df; r + weight·k; n log(r/n) + weight·k.
UNBIASED, LINEAR, LOGARITHMIC = range(3)

# A residual sum of squares under this share of Y'Y is rounding: the fit is perfect.
PERFECT_FIT = 1e-12


class Rule(NamedTuple):
    """A criterion reduced to numbers. `weight` has one entry for each sample of a batch."""

    form: int
    weight: Floats


def degrees_of_freedom(n: float, k: Floats, t1: Floats, t2: Floats) -> Floats:
    """The estimate that Theorem 1 shows to be unbiased."""
    return k + (t1 * (k + t1 + 1) + t2) / n


_degrees_of_freedom = step(cast(Callable[..., float], degrees_of_freedom))


@step
def surcharge(
    n: float,
    weight: float,
    k: float,
    rss: float,
    t1: float,
    t2: float,
    q1: float,
    q2: float,
    q3: float,
) -> float:
    """B + weight·df, the part of UBERIC beyond r.

    It is written in rss = r + q₁ = ‖Y − Wβ‖², which unlike r is never negative. So every
    argument and every coefficient is at least zero, which the bounds of exact search rely on.
    """
    bias = (
        rss * (t1 * t1 + 2 * n * t1 + t2)
        + 2 * q1 * (t1 * (t1 + k + 1) + t2 + k * n)
        + 2 * q2 * (3 * t1 + k + n + 2)
        + 12 * q3
    )
    return bias / (n * n) + weight * _degrees_of_freedom(n, k, t1, t2)


@step
def score(form: int, weight: float, n: float, total: float, s: Floats) -> float:
    """Score one row of statistics."""
    if form == UNBIASED:
        extra = surcharge(n, weight, s[K], s[R] + s[Q1], s[T1], s[T2], s[Q1], s[Q2], s[Q3])
        return float(s[R] + extra)
    if form == LINEAR:
        return float(s[R] + weight * s[K])
    return float(n * np.log(max(s[R], PERFECT_FIT * total) / n) + weight * s[K])


@kernel
def _score_batch(
    form: int, weight: Floats, n: float, total: Floats, stats: Floats, out: Floats
) -> None:
    for sample in range(stats.shape[0]):
        for s in range(stats.shape[1]):
            row = stats[sample, s]
            admissible = row[K] > 0
            out[sample, s] = (
                score(form, weight[sample], n, total[sample], row) if admissible else np.inf
            )


def score_all(rule: Rule, n: int, total: Floats, stats: Floats) -> Floats:
    """Score statistics of shape (..., sets, 7); an inadmissible set scores infinity."""
    batch = stats.reshape(-1, *stats.shape[-2:])
    out = np.empty(batch.shape[:2])
    weight = np.full(len(batch), rule.weight, dtype=np.float64)
    _score_batch(rule.form, weight, float(n), np.array(total, ndmin=1), batch, out)
    return out.reshape(stats.shape[:-1])
