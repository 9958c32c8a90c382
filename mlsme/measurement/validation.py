"""Errors estimated from rows in which the true value is known, for a biased instrument."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mlsme._types import Floats, Ints, Mask
from mlsme.exceptions import DeclarationError, quoted
from mlsme.measurement.base import (
    Block,
    Declaration,
    EstimatedBlock,
    Influence,
    Reading,
    by_name,
    column_name,
)
from mlsme.measurement.table import Table

# A singular value of the scaled calibration under this is rounding, not information.
_SINGULAR = 1e-7


def _complete(values: Floats) -> Mask:
    return np.asarray(~np.isnan(values).any(axis=1))


def recorded(raw: Floats) -> Floats:
    """The instrument's values, and the truth in the rows that have nothing else."""
    only_truth = _complete(raw[1]) & ~_complete(raw[0])
    return np.asarray(np.where(only_truth[:, None], raw[1], raw[0]))


@dataclass(frozen=True)
class _Calibration:
    """The fit W = level + (X, Z)·coefs + e, with (X, Z) centred, solved for X."""

    centre: Floats  # (q + z,)
    level: Floats  # (q,)
    exact_coefs: Floats  # (z, q)
    undo: Floats  # (q, q), the inverse of the coefficients of X

    def __call__(self, instrument: Floats, exact: Floats) -> Floats:
        q = len(self.level)
        shifted = instrument - self.level - (exact - self.centre[q:]) @ self.exact_coefs
        return self.centre[:q] + shifted @ self.undo


@dataclass(frozen=True, eq=False)
class ValidationBlock(EstimatedBlock):
    """`cov` is the error of the calibrated instrument; a validated row has load 0, others 1."""

    declaration: "Validation"
    calibration: _Calibration
    exog: Floats
    exact: Ints  # The columns of Z.
    paired: Mask  # The rows that have both the instrument and the truth.
    errors: Floats  # (paired, q): the calibrated instrument less the truth
    leverage: Floats  # (paired, 1 + q + z): V(V'V)⁻¹ for the calibration's design V

    calibrated = True

    def influence(
        self, beta: Floats, weights: Floats, residuals: Floats, factor: float
    ) -> Influence:
        n, q = len(self.load), len(beta)
        values = self.exog[:, np.r_[self.columns, self.exact]] - self.calibration.centre
        features = np.column_stack([np.ones(n), values]) * (weights[:, None] * self.load)
        count = factor * features[:, 0].sum()
        along, slopes, pulled = self.errors @ beta, self.leverage[:, 1 : q + 1], self.cov @ beta
        # Σ̂ moves with the row's residual, and with the slopes by which that is divided.
        scatter = (self.errors * along[:, None] - pulled) / (len(along) - self.leverage.shape[1])
        rescaled = self.errors * (slopes @ pulled)[:, None] + along[:, None] * (slopes @ self.cov)
        shifted = self.errors * (self.leverage @ (residuals @ features))[:, None]
        own, moved = np.zeros((n, q)), np.zeros_like(features)
        own[self.paired] = count * (scatter - scatter.mean(axis=0) - rescaled) - shifted
        moved[self.paired] = self.leverage * along[:, None]
        return Influence(own, moved, features)

    def _read_new(self, table: Table, names: list[str]) -> Floats:
        """Instrument and truth of new rows, which need hold only one of the two."""
        part, missing = self.declaration.restrict(names), np.full(len(table), np.nan)
        absent = {truth: missing for truth in part.sources if truth not in table}
        for name, truth in part.columns.items():
            if name not in table and truth in table:
                absent[name] = missing
        return part.read(table.with_columns(absent)).raw

    def true_values(self, table: Table, wanted: Mask) -> Floats:
        instrument, truth = self._read_new(table, self.named(wanted))
        return np.asarray(np.where(np.isnan(truth), instrument, truth))

    def observe(self, table: Table, wanted: Mask, exact: Floats) -> tuple[Floats, Floats | None]:
        instrument, truth = self._read_new(table, list(self.names))
        known = _complete(truth)[:, None]
        values = np.where(known, truth, self.calibration(instrument, exact[:, self.exact]))
        return values[:, wanted], 1.0 - known


@dataclass(frozen=True)
class Validation(Declaration):
    """An instrument, possibly biased, with the true value known in a random part of the rows.

    On those rows the instrument is regressed on the truth and on the model's exact columns.
    The other rows use that fit, inverted, which is unbiased for the truth.

    Parameters
    ----------
    columns : mapping
        From the instrument's name to the column with the true value, which is empty outside
        the validation rows. The coefficient is that of the true value.

    Examples
    --------
    >>> import mlsme
    >>> data = mlsme.datasets.nhanes()
    >>> data["weight"] = data["weight"].where(data["seqn"] % 4 == 0)
    >>> error = mlsme.Validation({"weight_reported": "weight"})
    >>> fit = mlsme.CorrectedLS.from_formula("hdl ~ weight_reported", data, error=error).fit()
    >>> round(float(fit.params["weight_reported"]), 2)
    -0.23
    """

    columns: Mapping[str, str]

    _entries = "columns"

    def __post_init__(self) -> None:
        checked = by_name(self.columns, '{"weight_reported": "weight"}', column_name)
        object.__setattr__(self, "columns", checked)

    @property
    def sources(self) -> dict[str, str]:
        return {column: name for name, column in self.columns.items()}

    def read(self, table: Table) -> Reading:
        raw = np.stack([table.matrix(self.names), table.matrix(list(self.columns.values()))])
        return Reading(raw, dict(zip(self.names, recorded(raw).T, strict=True)))

    def estimate(self, raw: Floats, exog: Floats, columns: Ints, exact: Mapping[int, str]) -> Block:
        (instrument, truth), at, q = raw, np.array(list(exact), dtype=np.intp), len(columns)
        known = _complete(truth)
        paired = known & _complete(instrument)
        design = np.column_stack([truth[paired], exog[paired][:, at]])
        count, freedom = len(design), len(design) - design.shape[1] - 1
        if freedom < 1:
            raise DeclarationError(
                f"{count} rows have both {quoted(self.names)} and {quoted(list(self.sources))}. "
                f"Calibrating on the exact columns needs at least {design.shape[1] + 2}."
            )
        centre, level = design.mean(axis=0), instrument[paired].mean(axis=0)
        design -= centre
        size = np.linalg.norm(design, axis=0)
        size[np.ptp(design, axis=0) == 0] = np.inf
        left, singular, right = np.linalg.svd(design / size, full_matrices=False)
        if singular[-1] < _SINGULAR:
            labels = np.array([*self.columns.values(), *exact.values()])
            raise DeclarationError(
                f"In the {count} validation rows, {quoted(labels[abs(right[-1]) > 1e-4].tolist())} "
                "is constant or collinear. Merge rare levels, or validate more rows."
            )
        leverage = (left / singular) @ right / size
        coefs = leverage.T @ (instrument[paired] - level)
        spread = np.linalg.norm(instrument[paired] - level, axis=0)
        slopes = coefs[:q] * size[:q, None] / np.where(spread > 0, spread, np.inf)
        if np.linalg.svd(slopes, compute_uv=False)[-1] < _SINGULAR:
            raise DeclarationError(
                f"{quoted(self.names)} does not vary with the truth in the {count} validation "
                "rows, so it cannot be calibrated. Check the columns."
            )
        undo = np.linalg.inv(slopes) * size[:q] / spread[:, None]
        calibration = _Calibration(centre, level, coefs[q:], undo)
        values = calibration(instrument, exog[:, at])
        errors = (values - truth)[paired]
        exog[:, columns] = np.where(known[:, None], truth, values)
        return ValidationBlock(
            self.names,
            columns,
            errors.T @ errors / freedom,
            1.0 - known[:, None],
            self,
            calibration,
            exog,
            at,
            paired,
            errors,
            np.column_stack([np.full(count, 1 / count), leverage]),
        )
