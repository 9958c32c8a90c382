"""What every result with coefficients offers."""

from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from mlsme._types import Floats
from mlsme.design.design import Design
from mlsme.exceptions import MlsmeError
from mlsme.moments.prediction import Predictor
from mlsme.results.summary import Report


@dataclass(frozen=True, eq=False, repr=False)
class Coefficients(Report):
    """Labelled coefficients, and predictions from them."""

    _predictor: Predictor

    @property
    def _design(self) -> Design:
        return self._predictor.sample.design

    @property
    def _index(self) -> "pd.Index[str]":
        return pd.Index(self._design.columns)[self._predictor.columns]

    @property
    def terms(self) -> tuple[str, ...]:
        """The terms in the model, in formula order and without the intercept."""
        return self._design.terms.label(self._predictor.chosen)

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return len(self._design.y)

    @property
    def params(self) -> "pd.Series[float]":
        """The coefficients of the true covariates."""
        return pd.Series(self._predictor.params()[self._predictor.columns], self._index)

    def predict(
        self, new: Any, *, covariates: Literal["true", "observed"]
    ) -> "pd.Series[float] | Floats":
        """Predict the outcome for new rows; one with a missing value gives NaN.

        Parameters
        ----------
        new : DataFrame or array
            It needs only the model's own variables. A variable declared by `Replicates` is
            given by its readings, or under its own name on the transformed scale.
        covariates : {"true", "observed"}
            Whether the values are free of error, or measured like the data. Observed values
            get attenuated coefficients that match each row's error: its number of readings,
            its standard deviation, or whether it is validated. Where `new` does not tell,
            a row is taken to be as noisy as the data's average, which is least squares.
        """
        return self._predictor.predict(new, covariates)


def check_alpha(alpha: float) -> None:
    if not (isinstance(alpha, float) and 0 < alpha < 0.5 + 1e-12):
        raise MlsmeError(f"alpha must be in (0, 0.5], such as 0.05 for 95%; got {alpha!r}.")
