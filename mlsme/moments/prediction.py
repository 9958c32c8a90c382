"""Predictions from true or noisy covariates, and their error on held-out rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mlsme._types import Floats, Ints, Mask
from mlsme.design.design import Design
from mlsme.design.new_rows import NewRows, code_new
from mlsme.moments.moments import Moments, inverse, positive_definite
from mlsme.moments.sample import Sample


@dataclass(frozen=True, eq=False)
class Predictor:
    """Working coefficients for true covariates, zero outside the `chosen` terms."""

    sample: Sample
    chosen: Mask
    coefs: Floats
    weights: Floats | None = None
    moments: Moments | None = None  # Of the chosen columns, if they are at hand.

    @classmethod
    def fitted(cls, sample: Sample, chosen: Mask, weights: Floats | None = None) -> "Predictor":
        """Corrected least squares, β = Λb, on a set of terms."""
        columns, coefs = sample.design.terms.columns(chosen), np.zeros(sample.p)
        moments = sample.admissible(columns, weights)
        coefs[columns] = inverse(moments.corrected) @ moments.cross
        return cls(sample, chosen, coefs, weights, moments)

    @cached_property
    def columns(self) -> Mask:
        return self.sample.design.terms.columns(self.chosen)

    @cached_property
    def chosen_moments(self) -> Moments:
        return self.moments or self.sample.moments_of(self.columns.nonzero()[0], self.weights)

    def params(self) -> Floats:
        """The coefficients of all p columns of the design."""
        return self.sample.coordinates.original(self.coefs)

    def _from_true(self, exog: Floats) -> Floats:
        coordinates = self.sample.coordinates
        return (
            coordinates.level + coordinates.rows(exog)[:, self.columns] @ self.coefs[self.columns]
        )

    def predict(self, new: Any, covariates: str) -> "pd.Series[float] | Floats":
        rows = code_new(self.sample.design, new, self.chosen, covariates)
        noisy = covariates == "observed" and self.sample.error_diagonal()[self.columns].any()
        values = self._from_noisy(rows) if noisy else self._from_true(rows.exog)
        if rows.labels is None:
            return values
        return pd.Series(values, rows.labels, name=self.sample.design.outcome)

    def _from_noisy(self, new: NewRows) -> Floats:
        """A row with error covariance Σ* takes the coefficients (C + nΣ*)⁻¹Cβ."""
        moments, coordinates = self.chosen_moments, self.sample.coordinates
        target = moments.corrected @ self.coefs[self.columns]
        working = coordinates.rows(new.exog)[:, self.columns]
        loads = [load for load in new.loads if load is not None]
        # An average over an inadmissible full model has no C to tell less noisy rows apart by.
        if not loads or not positive_definite(moments.corrected, moments.floor):
            return np.asarray(coordinates.level + working @ (inverse(moments.gram) @ target))

        frame = pd.DataFrame(np.hstack(loads))
        known = frame.notna().all(axis=1).to_numpy()
        pattern = frame[known].groupby(list(frame.columns), sort=False).ngroup().to_numpy()
        examples = np.flatnonzero(known)[np.unique(pattern, return_index=True)[1]]
        parts = np.array_split(examples, 1 + len(examples) * moments.p**2 // 2**20)
        coefs = np.concatenate([inverse(self._noisy_grams(new, rows)) @ target for rows in parts])
        values = np.full(len(working), np.nan)
        values[known] = np.einsum("ij,ij->i", working[known], coefs[pattern])
        return np.asarray(coordinates.level + values)

    def _noisy_grams(self, new: NewRows, rows: Ints) -> Floats:
        """C + nΣ* for some new rows, of shape (rows, k, k)."""
        sample, moments = self.sample, self.chosen_moments
        grams = np.repeat(moments.gram[None], len(rows), axis=0)
        for block, load in zip(sample.design.blocks, new.loads, strict=True):
            if load is not None:
                wanted = self.columns[block.columns]
                at = np.flatnonzero(self.columns).searchsorted(block.columns[wanted])
                cov = block.cov[wanted]
                cov = cov[:, wanted] if cov.ndim == 2 else np.diag(cov)
                own = sample.factor * sample.n * load[rows, :, None] * cov
                grams[:, at[:, None], at] += own - moments.error[at[:, None], at]
        return grams

    def held_out_error(self, design: Design, rows: Ints) -> Floats:
        """(Yᵢ − Wᵢ'β)² − β'Σᵢβ on some rows: unbiased for the error from true covariates."""
        errors = (design.y[rows] - self._from_true(design.exog[rows])) ** 2
        for block in design.blocks:
            beta = self.coefs[block.columns]
            errors -= block.times(beta, rows) @ beta
        return errors
