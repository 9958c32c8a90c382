"""Choosing λ on a SCAD path, by BIC or GCV."""

import numpy as np

from mlsme._types import Floats, Mask
from mlsme.criteria.scores import PERFECT_FIT
from mlsme.design.terms import Terms
from mlsme.moments.moments import Moments, inverse
from mlsme.search.descent import scad_slope
from mlsme.search.scad import Path


def ridge(path: Path, terms: Terms) -> Floats:
    """P = p'(|β|)/|β| in the columns' own units, of shape (..., λ, p); zero where β is."""
    units = path.units[..., None, :]
    sizes = units * np.sqrt(np.add.reduceat(path.coefs**2, terms.starts[:-1], axis=-1))
    slopes = scad_slope(sizes, path.lambdas[..., None] * np.sqrt(terms.widths))
    ratio = np.divide(slopes * units**2, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    return ratio.repeat(terms.widths, axis=-1)


def tuning_scores(
    moments: Moments, coefs: Floats, ridges: Floats, active: Mask
) -> dict[str, Floats]:
    """SCAD-BIC and SCAD-GCV of points of shape (..., λ, p).

    Both use the plain residual sum of squares, and e = tr{(C + nP)⁻¹C} on the active columns.
    """
    n, p = moments.n, moments.p
    fitted = (coefs @ moments.gram - 2 * moments.cross[..., None, :]) * coefs
    total = moments.total[..., None]
    rss = np.maximum(total + fitted.sum(axis=-1), PERFECT_FIT * total)
    system = moments.corrected[..., None, :, :] * (active[..., None] & active[..., None, :])
    system[..., range(p), range(p)] += n * ridges + ~active
    size = active.sum(axis=-1) - (n * ridges * inverse(system).diagonal(0, -2, -1)).sum(axis=-1)
    room = np.maximum(1 - size / n, 1e-12)
    return {"bic": np.log(rss / n) + size * np.log(n) / n, "gcv": rss / (n * room**2)}
