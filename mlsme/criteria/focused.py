"""FIC for listed subsets.

For a focus with gradient g, a subset's estimate is γ'β with γ' = g_s'C_ss⁻¹C_s·, and with
d = γ − g and V the covariance of the full β,

    FIC = (d'β)² − d'Vd + γ'Vγ = (g'(β_s − β))² + 2 tr{C_ss⁻¹(CVgg')_ss} − g'Vg.

The trace is the subset kernel's T₁ with CVgg' in the place of D. Summing over several foci
replaces gg' by their sum G.
"""

from typing import NamedTuple

import numpy as np

from mlsme._types import Floats, Mask
from mlsme.moments.moments import Moments
from mlsme.moments.subsets import T1, fit_subsets


class Focus(NamedTuple):
    """The full model's β and V, and G; each may have a leading axis of samples."""

    coefs: Floats
    cov: Floats
    gradients: Floats


def focused_scores(moments: Moments, focus: Focus, sets: Mask) -> Floats:
    """FIC of masks over columns, of shape (..., sets); infinite for an inadmissible one."""
    spread = focus.cov @ focus.gradients
    product = moments.corrected @ spread
    stats, coefs = fit_subsets(moments, sets, trace_of=(product + product.swapaxes(-1, -2)) / 2)
    coefs -= focus.coefs[..., None, :]
    bias = ((coefs @ focus.gradients) * coefs).sum(axis=-1)
    scores = bias + 2 * stats[..., T1] - spread.trace(0, -2, -1)[..., None]
    return np.where(np.isnan(scores), np.inf, scores)
