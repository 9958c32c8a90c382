"""Working coordinates in which cross-products lose no accuracy.

With an intercept, the other columns and the outcome are centred. An interaction is made
orthogonal to its main effects, and the columns of a factor orthonormal. Every candidate spans
the same space as before, so no score changes.
"""

from dataclasses import dataclass

import numpy as np

from mlsme._types import Floats, Ints
from mlsme.design.terms import Terms
from mlsme.moments.moments import PIVOT_FLOOR, positive_definite

# A column that shrinks to this share of its sum of squares has only rounding left in it.
ROUNDING = 1e-25


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The map from a design's columns to working ones, and from working coefficients back."""

    centre: Floats
    level: float  # The outcome's centre.
    intercept: int | None  # Its column.
    constant: float  # Its value.
    mixed: Ints  # The columns that `mix` combines.
    mix: Floats

    @classmethod
    def of(cls, y: Floats, exog: Floats, terms: Terms) -> "Coordinates":
        centre, level, intercept, constant = np.zeros(exog.shape[1]), 0.0, None, 1.0
        if terms.intercept is not None:
            intercept = int(terms.starts[terms.intercept])
            centre = exog.mean(axis=0)
            level, constant, centre[intercept] = float(y.mean()), float(exog[0, intercept]), 0
        if len(terms) == exog.shape[1] and not terms.parents:
            return cls(centre, level, intercept, constant, np.empty(0, np.intp), np.empty((0, 0)))
        return cls(centre, level, intercept, constant, *_mixing(exog, centre, terms))

    def rows(self, exog: Floats) -> Floats:
        """Rows of the design in working coordinates, as a new array."""
        working = exog - self.centre
        if len(self.mixed):
            working[:, self.mixed] = working[:, self.mixed] @ self.mix
        return working

    def linear(self, coefs: Floats) -> Floats:
        """The linear part of `original`, on the last axis: what a covariance needs."""
        coefs = coefs.copy()
        coefs[..., self.mixed] = coefs[..., self.mixed] @ self.mix.T
        if self.intercept is not None:
            coefs[..., self.intercept] -= coefs @ self.centre / self.constant
        return coefs

    def original(self, coefs: Floats) -> Floats:
        """Working coefficients, of shape (..., p), as those of the design's own columns."""
        coefs = self.linear(coefs)
        if self.intercept is not None:
            coefs[..., self.intercept] += self.level / self.constant
        return coefs


def _mixing(exog: Floats, centre: Floats, terms: Terms) -> tuple[Ints, Floats]:
    changed = terms.widths > 1
    changed[list(terms.parents)] = True
    mixed = terms.columns(terms.closed(changed)).nonzero()[0]
    owner, mix = terms.owner[mixed], np.eye(len(mixed))
    working = exog[:, mixed]
    before = np.einsum("ij,ij->j", working, working)
    working -= centre[mixed]
    for term in sorted(changed.nonzero()[0].tolist(), key=lambda t: len(terms.parents.get(t, ()))):
        own = slice(*np.searchsorted(owner, [term, term + 1]))
        if term in terms.parents:
            lower = np.isin(owner, terms.parents[term])
            size = np.sqrt(np.einsum("ij,ij->j", working, working)[lower]) + 1e-300
            slopes = np.linalg.lstsq(working[:, lower] / size, working[:, own])[0] / size[:, None]
            working[:, own] -= working[:, lower] @ slopes
            mix[:, own] -= mix[:, lower] @ slopes
        gram = working[:, own].T @ working[:, own]
        # A degenerate term is left as it is, or zeroed, for the check of rank to name it.
        change = np.diag(gram.diagonal() > ROUNDING * before[own]).astype(np.float64)
        if len(gram) > 1 and positive_definite(change @ gram, PIVOT_FLOOR * gram.diagonal()):
            change = np.linalg.inv(np.linalg.cholesky(gram / len(exog))).T
        working[:, own] = working[:, own] @ change
        mix[:, own] = mix[:, own] @ change
    return mixed, mix
