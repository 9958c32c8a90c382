"""The sandwich covariance of a corrected fit."""

import numpy as np

from mlsme._types import Floats, Ints
from mlsme.measurement.base import EstimatedBlock
from mlsme.measurement.table import row_chunks
from mlsme.moments.moments import inverse
from mlsme.moments.prediction import Predictor
from mlsme.moments.products import gram_of


def covariance(fitted: Predictor, groups: Ints | None = None) -> Floats:
    """Λ(Σψᵢψᵢ')Λ for the chosen columns, in working coordinates.

    Here ψᵢ = Wᵢ(Yᵢ − Wᵢ'β) + Σᵢβ, plus the row's influence through whatever was estimated
    about the error. With G clusters, ψ is summed in each and the result scaled by G/(G − 1).
    """
    bread = inverse(fitted.chosen_moments.corrected)
    return bread @ _meat(fitted, groups) @ bread


def _meat(fitted: Predictor, groups: Ints | None) -> Floats:
    sample, coefs, chosen, weights = fitted.sample, fitted.coefs, fitted.columns, fitted.weights
    n, p, exog, to_working = sample.n, sample.p, sample.design.exog, sample.coordinates.rows
    blocks = [block for block in sample.blocks(weights) if chosen[block.columns].any()]
    chunks = list(row_chunks(n))

    influences = []
    if estimated := [block for block in blocks if isinstance(block, EstimatedBlock)]:
        residuals = sample.y - np.concatenate([to_working(exog[rows]) @ coefs for rows in chunks])
        for source in estimated:
            each = np.ones(n) if weights is None else weights
            own, moved, features = source.influence(
                coefs[source.columns], each, residuals, sample.factor
            )
            reach = sum(features[rows].T @ to_working(exog[rows]) for rows in chunks)
            influences.append((source.at, own, moved, reach))

    k = int(chosen.sum())
    total = np.zeros((k, k) if groups is None else (groups.max() + 1, k))
    for rows in chunks:
        psi = to_working(exog[rows])
        psi *= (sample.y[rows] - psi @ coefs)[:, None]
        for block in blocks:
            psi[:, block.at] += block.times(sample.factor * coefs[block.columns], rows)
        if weights is not None:
            psi *= weights[rows, None]
        for columns, own, moved, reach in influences:
            psi[:, columns] += own[rows]
            psi += moved[rows] @ reach
        psi = psi if k == p else psi[:, chosen]
        if groups is None:
            total += gram_of(psi)
        else:
            np.add.at(total, groups[rows], psi)
    return total if groups is None else total.T @ total * (len(total) / (len(total) - 1))
