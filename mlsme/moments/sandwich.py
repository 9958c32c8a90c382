"""The corrected estimate of one set of columns, and its sandwich covariance."""

from typing import NamedTuple

import numpy as np

from mlsme._types import Floats, Ints, Mask
from mlsme.measurement.base import EstimatedBlock, row_chunks
from mlsme.moments.moments import Moments, inverse
from mlsme.moments.sample import Sample


class Estimate(NamedTuple):
    """In working coordinates. `coefs` covers all p columns, the rest the k chosen ones."""

    coefs: Floats
    cov: Floats
    moments: Moments


def estimate(
    sample: Sample, chosen: Mask, weights: Floats | None = None, groups: Ints | None = None
) -> Estimate:
    """Fit β = Λb, with covariance Λ(Σψᵢψᵢ')Λ.

    Here ψᵢ = Wᵢ(Yᵢ − Wᵢ'β) + Σᵢβ, plus the row's influence through whatever was estimated
    about the error. With G clusters, ψ is summed in each and the result scaled by G/(G − 1).
    """
    moments = sample.admissible(chosen, weights)
    bread = inverse(moments.corrected)
    coefs = np.zeros(sample.p)
    coefs[chosen] = bread @ moments.cross
    meat = _meat(sample, coefs, chosen, weights, groups)
    return Estimate(coefs, bread @ meat @ bread, moments)


def _meat(
    sample: Sample, coefs: Floats, chosen: Mask, weights: Floats | None, groups: Ints | None
) -> Floats:
    n, p, exog, to_working = sample.n, sample.p, sample.design.exog, sample.coordinates.rows
    blocks = [block for block in sample.blocks(weights) if chosen[block.columns].any()]
    chunks = list(row_chunks(n, p))

    influences = []
    if estimated := [block for block in blocks if isinstance(block, EstimatedBlock)]:
        residuals = sample.y - np.concatenate([to_working(exog[rows]) @ coefs for rows in chunks])
        for block in estimated:
            each = np.ones(n) if weights is None else weights
            own, moved, features = block.influence(
                coefs[block.columns], each, residuals, sample.factor
            )
            reach = sum(features[rows].T @ to_working(exog[rows]) for rows in chunks)
            influences.append((block.columns, own, moved, reach))

    k = int(chosen.sum())
    total = np.zeros((k, k) if groups is None else (groups.max() + 1, k))
    for rows in chunks:
        psi = to_working(exog[rows])
        psi *= (sample.y[rows] - psi @ coefs)[:, None]
        psi = np.asfortranarray(psi)
        for block in blocks:
            psi[:, block.columns] += block.times(sample.factor * coefs[block.columns], rows)
        if weights is not None:
            psi *= weights[rows, None]
        for columns, own, moved, reach in influences:
            psi[:, columns] += own[rows]
            psi += moved[rows] @ reach
        psi = psi if k == p else psi[:, chosen]
        if groups is None:
            total += psi.T @ psi
        else:
            np.add.at(total, groups[rows], psi)
    return total if groups is None else total.T @ total * (len(total) / (len(total) - 1))
