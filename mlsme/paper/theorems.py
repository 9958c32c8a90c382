"""Theorems 1 and 2, term by term, by Monte Carlo."""

import numpy as np
import pandas as pd

from mlsme._parallel import seeds
from mlsme._types import Floats
from mlsme.criteria.scores import UNBIASED, Rule, degrees_of_freedom, score_all
from mlsme.exceptions import MlsmeError, check_count
from mlsme.moments.moments import Moments
from mlsme.moments.subsets import fit_subsets


def _dot(a: Floats, b: Floats) -> Floats:
    """The inner product of each pair of vectors or matrices in a batch."""
    products: Floats = (a * b).sum(axis=(-2, -1))
    return products


def _terms(x: Floats, y: Floats, cov: Floats, u: Floats) -> dict[str, tuple[Floats, Floats]]:
    """For each draw of U: every term by its definition, and by the formula that needs no U."""
    n, w, y = len(x), x + u, y[:, None]
    d = np.broadcast_to(n * cov, (len(u), *cov.shape))
    moments = Moments(n, w.mT @ w, d, (w.mT @ y)[..., 0], np.full(len(u), (y * y).sum()))
    stats = fit_subsets(moments, np.ones((1, len(cov)), dtype=np.bool_), coefs=False).stats
    if np.isnan(stats).any():
        raise MlsmeError(
            "Some draws are inadmissible, so the means do not exist. Reduce the error."
        )
    k, r, t1, t2, q1, q2, q3 = stats[:, 0].T

    lam = np.linalg.inv(moments.corrected)
    beta = lam @ w.mT @ y
    fitted, moved, pulled = w @ beta, u @ beta, u @ lam @ cov @ beta
    trace, spread, slack = _dot(lam, cov), _dot(beta, cov @ beta), _dot(u @ lam, w)
    fourth = (-(t1 + t2) * q1 + (n - k - 2 - 2 * t1) * q2 - 3 * q3) / n**2
    deltas = [
        (n * spread, q1),
        (trace * _dot(y, moved), (t1**2 * r - t1 * q1 - 2 * q2) / n**2),
        (
            trace * _dot(fitted, moved),
            ((n - k - 1 - 2 * t1) * t1 * q1 - 2 * (t1 + 1) * q2 - 2 * q3) / n**2,
        ),
        (_dot(w @ lam @ cov @ beta, moved), fourth),
        (_dot(y, pulled), (t2 * r - t1 * q1 - 2 * q2) / n**2),
        (_dot(fitted, pulled), fourth),
        (slack * spread, (((n - k - 1 - t1) * t1 - t2) * q1 - 2 * q2 - 4 * q3) / n**2),
    ]
    signed = np.tensordot([1, 1, -1, -1, 1, -1, -1], np.array(deltas)[:, 1], axes=1)
    cross = (2 * t1 * r + 2 * (2 * t1 + k - n) * q1 + 4 * q2) / n
    unpenalised = score_all(Rule(UNBIASED, np.zeros(1)), n, moments.total, stats)[:, 0]
    return dict(zip((f"Δ{digit}" for digit in "₁₂₃₄₅₆₇"), deltas, strict=True)) | {
        "‖Uβ‖²": (_dot(moved, moved), signed),
        "cross term": (2 * _dot(y - fitted, moved), cross),
        "Theorem 2": (_dot(x @ beta - y, x @ beta - y), unpenalised),
        "Theorem 1": (_dot(x @ lam, w), degrees_of_freedom(n, k, t1, t2)),
    }


def check_theorems(
    x: Floats, y: Floats, cov: Floats, *, replications: int = 200_000, seed: int = 0
) -> pd.DataFrame:
    """Average each term of the two theorems over normal errors U, with X and Y held fixed.

    Parameters
    ----------
    x : array, shape (n, k)
        The true covariates of one candidate.
    y : array, shape (n,)
    cov : array, shape (k, k)
        The error covariance Σ.
    replications, seed : int

    Returns
    -------
    DataFrame
        A row a term: its mean by `definition`, which uses U; its mean by the `formula`, which
        does not; and the standard error `se` of their difference. The formulas of the two
        theorems are those that `CorrectedLS.select` computes.

    Examples
    --------
    >>> import numpy as np
    >>> from mlsme import paper
    >>> x = 3 * np.random.default_rng(0).normal(size=(20, 2))
    >>> terms = paper.check_theorems(x, x[:, 0], 0.5 * np.eye(2), replications=5000)
    >>> bool((abs(terms["definition"] - terms["formula"]) < 4 * terms["se"] + 1e-9).all())
    True
    """
    check_count("replications", replications, 2)
    x, y, cov = (np.asarray(a, dtype=np.float64) for a in (x, y, cov))
    if x.ndim != 2 or y.shape != x.shape[:1] or cov.shape != x.shape[1:] * 2:
        raise MlsmeError(f"x, y and cov do not fit together: {x.shape}, {y.shape}, {cov.shape}.")
    rng, size, parts = np.random.default_rng(seeds(seed, 1)[0]), max(1, 2**18 // x.size), []
    for start in range(0, replications, size):
        u = rng.multivariate_normal(
            0 * x[0], cov, (min(size, replications - start), len(x)), method="cholesky"
        )
        terms = _terms(x, y, cov, u)
        parts.append(np.array(list(terms.values())))
    definition, formula = np.concatenate(parts, axis=-1).swapaxes(0, 1)
    se = (definition - formula).std(axis=1, ddof=1) / np.sqrt(replications)
    columns = {"definition": definition.mean(axis=1), "formula": formula.mean(axis=1), "se": se}
    return pd.DataFrame(columns, list(terms))
