"""Simulation designs: the paper's, and the reader's own."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mlsme._types import Floats
from mlsme.datasets import nhanes
from mlsme.exceptions import LimitError, MlsmeError, check_count, suggestion
from mlsme.moments.moments import Moments

MOST_COVARIATES = 16

# The correlations of protein, fat, carbohydrate and age in WISH, from section S.1.
_WISH = [
    [1, 0.658, 0.579, 0.065],
    [0.658, 1, 0.607, -0.057],
    [0.579, 0.607, 1, -0.071],
    [0.065, -0.057, -0.071, 1],
]


class Draws(NamedTuple):
    """A batch of samples. Each array has a leading axis of replications."""

    x: Floats
    w: Floats
    mean: Floats
    y: Floats
    moments: Moments


@dataclass(frozen=True, eq=False)
class Design:
    """One cell of a simulation: Y = X'β + ε, seen through W = X + U, with no intercept.

    Parameters
    ----------
    n : int
    beta : list of float
        The coefficients of up to 16 normal covariates.
    sigma : float
        The standard deviation of ε.
    reliability : float or list of float
        τ, in (0, 1). A covariate's variance is its error variance times τ/(1 − τ); an exact
        one uses the mean error variance of the others.
    correlation : float or matrix
        Of the covariates. A number ρ means ρ to the power of the distance.
    error : float, list of float or matrix
        The error covariance Σ, or its diagonal.
    estimated : bool
        Estimate Σ in each sample, as from two readings whose mean is W.
    misfit : bool
        Add ν ~ N(0.2, 0.5²) to the mean, so that no candidate is correct.
    smoking : bool
        Add two exact dummies with no effect, resampled from the smoking of NHANES women.
    keep : int
        How many of the leading covariates every candidate holds.

    Examples
    --------
    >>> from mlsme import paper
    >>> paper.Design(n=80, beta=[1, 0.5, 0, 0], reliability=0.7).p
    4
    """

    n: int
    beta: ArrayLike
    _: KW_ONLY
    sigma: float = 1.0
    reliability: ArrayLike = 0.85
    correlation: ArrayLike = 0.5
    error: ArrayLike = 0.5
    estimated: bool = True
    misfit: bool = False
    smoking: bool = False
    keep: int = 0

    def __post_init__(self) -> None:
        if self.p > MOST_COVARIATES:
            raise LimitError(
                f"A design fits every subset, and takes at most {MOST_COVARIATES} covariates; "
                f"got {self.p}. For more, call CorrectedLS.select in a loop."
            )
        check_count("n", self.n, self.p + 2)
        check_count("keep", self.keep, 0)
        if not (self.keep < self.p and self.sigma > 0 and np.isfinite(self.coefs).all()):
            raise MlsmeError("A design needs finite beta, sigma above 0, and a covariate not kept.")
        self._factors()

    @property
    def coefs(self) -> Floats:
        """β for all p covariates."""
        return np.append(np.asarray(self.beta, dtype=np.float64), [0.0, 0.0] * self.smoking)

    @property
    def p(self) -> int:
        """The number of covariates."""
        return len(self.coefs)

    def _factors(self) -> tuple[Floats, Floats]:
        """Matrices that turn standard normal rows into X and into U."""
        q = np.size(self.beta)
        tau, correlation, error = (
            np.asarray(value, dtype=np.float64)
            for value in (self.reliability, self.correlation, self.error)
        )
        if not ((tau > 0) & (tau < 1)).all():
            raise MlsmeError(f"A design's reliability must be in (0, 1); got {self.reliability}.")
        try:
            if correlation.ndim == 0:
                correlation = correlation ** abs(np.arange(q)[:, None] - np.arange(q))
            error = error if error.ndim == 2 else np.diag(np.broadcast_to(error, q))
            noisy = error.diagonal() != 0
            if not (noisy.any() and np.allclose([error, correlation], [error.T, correlation.T])):
                raise ValueError("one is all zero or not symmetric")
            of_error = np.zeros((q, q))
            of_error[np.ix_(noisy, noisy)] = np.linalg.cholesky(error[noisy][:, noisy]).T
            size = np.where(noisy, error.diagonal(), error.diagonal()[noisy].mean())
            return np.linalg.cholesky(correlation).T * np.sqrt(size * tau / (1 - tau)), of_error
        except (ValueError, IndexError) as problem:
            raise MlsmeError(
                f"correlation and error must be positive definite, for {q} covariates: {problem}"
            ) from None

    def draw(self, rng: np.random.Generator, count: int) -> Draws:
        """Draw `count` samples."""
        of_x, of_error = self._factors()
        shape, widen = (count, self.n, len(of_x)), (0, 2 * self.smoking)
        of_error = np.pad(of_error, [(0, 0), widen])
        x = rng.standard_normal(shape) @ of_x
        if self.smoking:
            x = np.concatenate([x, _smoking_dummies(rng, count, self.n)], axis=-1)
        w = x + rng.standard_normal(shape) @ of_error
        half_gaps = rng.standard_normal(shape) @ of_error
        error = half_gaps.mT @ half_gaps
        if not self.estimated:
            error[:] = self.n * of_error.T @ of_error
        mean = x @ self.coefs + (rng.normal(0.2, 0.5, shape[:2]) if self.misfit else 0)
        y = mean + self.sigma * rng.standard_normal(shape[:2])
        moments = Moments(self.n, w.mT @ w, error, (y[:, None] @ w)[:, 0], (y * y).sum(axis=1))
        return Draws(x, w, mean, y, moments)


@cache
def _smoking_of_women() -> Floats:
    smoking = nhanes().query("sex == 'female'")["smoking"].to_numpy(dtype=str)
    return np.equal.outer(smoking, ["never", "former", "current"]).astype(np.float64)


def _smoking_dummies(rng: np.random.Generator, count: int, n: int) -> Floats:
    """Dummies for former and current smokers. A sample that lacks a level is drawn again."""
    women, levels = _smoking_of_women(), np.zeros((count, n, 3))
    while (lacking := levels.sum(axis=1).min(axis=1) == 0).any():
        levels[lacking] = women[rng.integers(len(women), size=(lacking.sum(), n))]
    return levels[..., 1:]


def _example(name: str, n: int, sigma: float, tau: float) -> Design:
    if name == "local":
        beta = [2, *np.array([1.5, 2, 0, -1]) / np.sqrt(n)]
        return Design(n, beta, sigma=sigma, reliability=tau, keep=1)
    p = round(6 * n**0.2 / 5 + 2)
    design = Design(
        n, [2, 1.5] + [0] * (p - 2), sigma=sigma, reliability=tau, misfit="II" not in name
    )
    if "empirical" in name:
        error = [0.5, 0.5, 0.5, 0]
        return replace(design, beta=[2, 1.5, 0, 0], correlation=_WISH, error=error, smoking=True)
    return design


def example(name: str) -> list[Design]:
    """The 16 cells of one of the paper's simulations.

    Parameters
    ----------
    name : {"I", "II", "empirical I", "empirical II", "local"}
        The empirical ones are those of section S.1, and "local" is that of Table S.4.

    Examples
    --------
    >>> from mlsme import paper
    >>> first = paper.example("II")[0]
    >>> first.n, first.p, first.sigma, first.reliability
    (25, 4, 0.5, 0.85)
    """
    names = ["I", "II", "empirical I", "empirical II", "local"]
    if name not in names:
        raise MlsmeError(f"The paper has no example {name!r}. {suggestion(name, names)}")
    return [_example(name, *cell) for cell in product([25, 50, 100, 200], [0.5, 1.0], [0.85, 0.95])]
