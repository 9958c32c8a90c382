"""The scikit-learn face. It needs the `sklearn` extra."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from mlsme._types import Floats
from mlsme.criteria.definitions import Criterion
from mlsme.design.arrays import check_outcome_apart, from_arrays
from mlsme.design.new_rows import check_covariates
from mlsme.exceptions import MlsmeError
from mlsme.measurement.binding import Error
from mlsme.model import CorrectedLS
from mlsme.procedures.choice import Names

__all__ = ["CorrectedRegressor"]


class CorrectedRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Corrected least squares, with an optional selection, as a scikit-learn regressor.

    Parameters
    ----------
    error : declaration, list of declarations, or None
        It describes the columns as this step receives them, so after a scaler declare a
        `Reliability` or `Replicates` and not a `KnownCovariance` in the old units. The columns
        of an array are ``x1``, ``x2``, ...; ``set_output(transform="pandas")`` keeps names.
    criterion : UBERIC, AIC, BIC, FIC or None
        None fits every column.
    keep, search
        As in `mlsme.CorrectedLS.select`.
    fit_intercept : bool
    covariates : {"observed", "true"}
        What `predict` is given. A pipeline hands it covariates as noisy as those it was
        fitted on, so by default it does not predict with `coef_`.

    Attributes
    ----------
    coef_ : ndarray
        The coefficients of the true covariates, 0 for an absent term.
    intercept_ : float
    support_ : ndarray of bool
        Which coefficients are in the model.
    coef_names_ : ndarray of str
        Their names: the features, with a factor as dummies and readings as their variable.
    result_ : Fit
        The fit, with its standard errors and summary.
    selection_ : Selection or None
    feature_names_in_, n_features_in_
        As in scikit-learn.

    Examples
    --------
    >>> import mlsme, numpy as np
    >>> from mlsme.sklearn import CorrectedRegressor
    >>> x, z, u, e = np.random.default_rng(0).normal(size=(4, 10_000))
    >>> regressor = CorrectedRegressor(mlsme.Reliability({"x1": 0.5}), mlsme.UBERIC("sparse"))
    >>> regressor.fit(np.c_[x + u, z], 2 * x + e).coef_.round(1)
    array([2., 0.])
    """

    def __init__(
        self,
        error: Error = None,
        criterion: Criterion | None = None,
        *,
        keep: Names = (),
        search: Literal["exact", "scad"] = "exact",
        fit_intercept: bool = True,
        covariates: Literal["observed", "true"] = "observed",
    ) -> None:
        self.error = error
        self.criterion = criterion
        self.keep = keep
        self.search = search
        self.fit_intercept = fit_intercept
        self.covariates = covariates

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """A frame goes through as it is, so that its factors and its names survive."""
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        least = 3 if reset else 1
        return validate_data(
            self, X, reset=reset, ensure_all_finite=False, ensure_min_samples=least
        )

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on the complete rows of X and y, which are matched by position."""
        check_covariates(self.covariates)
        if self.criterion is None and (len(list(self.keep)) or self.search != "exact"):
            raise MlsmeError("keep and search belong to a selection. Give a criterion too.")
        X = self._checked(X, reset=True)
        check_outcome_apart(y, X)
        y = y.array if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
        design = from_arrays(y, X, self.error, intercept=self.fit_intercept)
        model, self.selection_ = CorrectedLS._of(design), None
        if self.criterion is not None:
            self.selection_ = model.select(
                self.criterion, keep=self.keep, search=self.search, top=1
            )
        self.result_ = model.fit() if self.selection_ is None else self.selection_.best
        fitted, first = self.result_._predictor, int(self.fit_intercept)
        params = fitted.params()
        self.intercept_ = float(params[0]) if first else 0.0
        self.coef_, self.support_ = params[first:], fitted.columns[first:].copy()
        self.coef_names_ = np.array(design.columns[first:], dtype=object)
        return self

    def predict(self, X: Any) -> Floats:
        """Predict for each row; one with a missing value in the model's terms gives NaN."""
        check_is_fitted(self)
        new = self._checked(X, reset=False)
        if isinstance(new, pd.DataFrame) and not hasattr(self, "feature_names_in_"):
            new = new.set_axis(pd.RangeIndex(new.shape[1]), axis=1)
        return np.array(self.result_.predict(new, covariates=self.covariates))
