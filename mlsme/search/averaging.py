"""Averaging the coefficients of every admissible subset."""

from typing import NamedTuple

import numpy as np

from mlsme._types import Floats, Mask
from mlsme.criteria.scores import LOGARITHMIC, Rule, score_all
from mlsme.design.terms import Terms
from mlsme.moments.moments import Moments
from mlsme.moments.subsets import fit_subsets
from mlsme.search.listed import every_subset


class Averaged(NamedTuple):
    coefs: Floats  # (p,)
    inclusion: Floats  # (terms,)
    count: int  # type: ignore[assignment]  # The admissible subsets.


def average(moments: Moments, rule: Rule, s2: float, terms: Terms, kept: Mask) -> Averaged:
    """Weigh subsets by exp(−score/4s²), or by exp(−score/2) for a score on the log scale."""
    temperature = 2.0 if rule.form == LOGARITHMIC else 4 * s2
    coefs, inclusion = np.zeros(moments.p), np.zeros(len(terms))
    least, total, count = np.inf, 0.0, 0
    for sets in every_subset(terms, kept):
        stats, fitted = fit_subsets(moments, terms.columns(sets))
        scores = score_all(rule, moments.n, moments.total, stats) / temperature
        if scores.min() == np.inf:
            continue
        earlier, least = least, min(least, scores.min())
        weights, fade = np.exp(least - scores), np.exp(least - earlier)
        coefs, inclusion = fade * coefs + weights @ fitted, fade * inclusion + weights @ sets
        total, count = fade * total + weights.sum(), count + int((scores < np.inf).sum())
    total = total or 1.0
    return Averaged(coefs / total, np.where(kept, 1, np.minimum(inclusion / total, 1)), count)
