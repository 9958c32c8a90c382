"""Errors that the user states outright: a covariance, reliabilities, or a size for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mlsme._types import Floats, Ints, Mask
from mlsme.exceptions import DeclarationError, quoted
from mlsme.measurement.base import Block, Declaration, Reading, by_name, column_name
from mlsme.measurement.table import Table, row_chunks

# How far a correlation matrix may be from symmetric or positive semi-definite through rounding.
_ROUNDING = 1e-7


def _variance(name: str, value: Any) -> float:
    if not isinstance(value, float | Real) or not 0 <= float(value) < np.inf:
        raise DeclarationError(
            f"The error variance of {name!r} must be a finite number of at least 0; got {value!r}."
        )
    return float(value)


def _check_covariance(matrix: Floats, names: Sequence[str]) -> None:
    sd = np.sqrt(matrix.diagonal())
    sd[sd == 0] = 1e-8 * (sd[sd > 0].min() if sd.any() else 1)
    correlation = matrix / np.outer(sd, sd)
    skew = ~(np.abs(correlation - correlation.T) <= _ROUNDING)
    if skew.any():
        i, j = np.argwhere(skew)[0]
        raise DeclarationError(
            f"The error covariance must be finite and symmetric; for {names[i]!r} and "
            f"{names[j]!r} it has {matrix[i, j]:g} and {matrix[j, i]:g}. Fill in both halves."
        )
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -_ROUNDING:
        blamed = [name for name, v in zip(names, vectors[:, 0], strict=True) if abs(v) > 0.1]
        raise DeclarationError(
            f"The error covariance is not positive semi-definite in {quoted(blamed)}: as "
            f"correlations it has the eigenvalue {values[0]:.3g}. Check those covariances."
        )


@dataclass(frozen=True, init=False, eq=False, repr=False)
class KnownCovariance(Declaration):
    """One error covariance for all rows, taken as known.

    Parameters
    ----------
    cov : DataFrame, mapping or array
        The error covariance of the columns as given: a frame labelled by variable, a mapping
        from name to variance, or a p × p array over all columns of the design, constant
        included. A variance of 0 means exact.

    Examples
    --------
    >>> import mlsme
    >>> mlsme.KnownCovariance({"protein_1": 400, "fat_1": 500})
    KnownCovariance({'protein_1': 400.0, 'fat_1': 500.0})
    """

    _names: tuple[str, ...]  # Empty for an array, until it meets a design.
    _cov: Floats  # A matrix, or its diagonal when the errors are independent.

    def __init__(self, cov: pd.DataFrame | Mapping[str, float] | ArrayLike) -> None:
        if isinstance(cov, Mapping | pd.Series):
            variances = by_name(cov, '{"fat": 0.2}', _variance)
            self._set(tuple(variances), np.array(list(variances.values())))
            return
        names: tuple[str, ...] = ()
        if isinstance(cov, pd.DataFrame):
            if not (cov.index.is_unique and set(cov.index) == set(cov.columns)):
                raise DeclarationError(
                    "The error covariance needs the same names, once each, on rows and columns; "
                    f"got {quoted(list(cov.index))} and {quoted(list(cov.columns))}."
                )
            names, cov = tuple(map(str, cov.columns)), cov.loc[cov.columns]
        try:
            matrix = np.asarray(cov, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise DeclarationError(f"The error covariance must hold numbers: {error}") from error
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise DeclarationError(
                f"The error covariance must be square; got the shape {matrix.shape}. "
                'For independent errors, give {"name": variance}.'
            )
        labels = names or [f"column {j + 1}" for j in range(len(matrix))]
        diagonal = np.array(list(map(_variance, labels, matrix.diagonal().tolist())))
        if np.count_nonzero(matrix != 0) == np.count_nonzero(diagonal):
            self._set(names, diagonal)
        else:
            _check_covariance(matrix, labels)
            self._set(names, (matrix + matrix.T) / 2)

    def _set(self, names: tuple[str, ...], cov: Floats) -> "KnownCovariance":
        object.__setattr__(self, "_names", names)
        object.__setattr__(self, "_cov", cov)
        return self

    def __repr__(self) -> str:
        if self._names and self._cov.ndim == 1:
            return f"KnownCovariance({dict(zip(self._names, self._cov.tolist(), strict=True))})"
        return f"KnownCovariance(<covariance of {quoted(self._names) or len(self._cov)}>)"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KnownCovariance):
            return NotImplemented
        return self._names == other._names and np.array_equal(self._cov, other._cov)

    def __hash__(self) -> int:
        return hash(self._names)

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def exact(self) -> tuple[str, ...]:
        variances = self._cov if self._cov.ndim == 1 else self._cov.diagonal()
        return tuple(self._names[j] for j in np.flatnonzero(variances == 0))

    def restrict(self, names: Sequence[str]) -> "KnownCovariance":
        position = {name: j for j, name in enumerate(self._names)}
        at = [position[name] for name in names]
        cov = self._cov[at] if self._cov.ndim == 1 else self._cov[np.ix_(at, at)]
        return object.__new__(KnownCovariance)._set(tuple(names), cov)

    def labelled(self, columns: Sequence[str]) -> "KnownCovariance":
        """Name the rows of an array after a design's columns, and keep those with error."""
        if len(self._cov) != len(columns):
            raise DeclarationError(
                f"The error covariance is {len(self._cov)} × {len(self._cov)}, but the design has "
                f"{len(columns)} columns: {quoted(columns)}. Give exact columns zeros, or label it."
            )
        named = object.__new__(KnownCovariance)._set(tuple(columns), self._cov)
        exact = set(named.exact)
        return named.restrict([name for name in columns if name not in exact])

    def estimate(self, raw: Floats, exog: Floats, columns: Ints, exact: Mapping[int, str]) -> Block:
        return Block(self._names, columns, self._cov, np.broadcast_to(1.0, (len(exog), 1)))


def _reliability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) <= 1:
        percent = isinstance(value, Real) and 2 <= float(value) <= 100
        remedy = (
            f"Write {value}% as {float(value) / 100:g}."
            if percent
            else "It is the share of the observed variance that is not error."
        )
        raise DeclarationError(
            f"The reliability of {name!r} must be in (0, 1]; got {value!r}. {remedy}"
        )
    return float(value)


@dataclass(frozen=True, eq=False)
class _ReliabilityBlock(Block):
    """Its loads, the squared deviations, are computed as needed; `load` is the whole design."""

    @cached_property
    def _centre_and_squares(self) -> tuple[Floats, Floats]:
        """Both in one pass, about a rough centre that keeps the subtraction accurate."""
        rough, sums, squares, count = self.load[:100, self.at].mean(axis=0), 0.0, 0.0, 0.0
        for rows in row_chunks(len(self.load)):
            shifted = self.load[rows][:, self.at] - rough
            each = np.ones(len(shifted)) if self.weights is None else self.weights[rows]
            sums, count = sums + each @ shifted, count + each.sum()
            squares = squares + each @ np.square(shifted, out=shifted)
        return rough + sums / count, np.asarray(squares - sums**2 / count)

    def loads(self, rows: slice | Ints) -> Floats:
        deviations: Floats = self.load[rows][:, self.at] - self._centre_and_squares[0]
        return np.square(deviations, out=deviations)

    def total(self) -> Floats:
        return self.cov * self._centre_and_squares[1]


@dataclass(frozen=True)
class Reliability(Declaration):
    """Independent errors that are a known share of each variable's observed variance.

    Parameters
    ----------
    values : mapping
        From name to reliability in (0, 1], the share of the variance that is not error.

    Examples
    --------
    >>> import mlsme
    >>> mlsme.Reliability({"score": 0.85})
    Reliability(values={'score': 0.85})
    """

    values: Mapping[str, float]

    _entries = "values"

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", by_name(self.values, '{"score": 0.85}', _reliability))

    @property
    def exact(self) -> tuple[str, ...]:
        return tuple(name for name, value in self.values.items() if value == 1)

    def estimate(self, raw: Floats, exog: Floats, columns: Ints, exact: Mapping[int, str]) -> Block:
        shares = 1 - np.array(list(self.values.values()))
        return _ReliabilityBlock(self.names, columns, shares, exog)


@dataclass(frozen=True, eq=False)
class _RowBlock(Block):
    declaration: "RowErrors"

    def observe(self, table: Table, wanted: Mask, exact: Floats) -> tuple[Floats, Floats | None]:
        part = self.declaration.restrict(self.named(wanted))
        values = self.true_values(table, wanted)
        if not any(column in table for column in part.sources):
            return values, None
        return values, part.read(table).raw[0] ** 2


@dataclass(frozen=True)
class RowErrors(Declaration):
    """Independent errors whose size is known for each row, such as a test's standard error.

    Parameters
    ----------
    columns : mapping
        From name to the column that holds each row's error standard deviation.

    Examples
    --------
    >>> import mlsme
    >>> mlsme.RowErrors({"score": "score_se"})
    RowErrors(columns={'score': 'score_se'})
    """

    columns: Mapping[str, str]

    _entries = "columns"
    sources_are_readings = False

    def __post_init__(self) -> None:
        checked = by_name(self.columns, '{"score": "score_se"}', column_name)
        object.__setattr__(self, "columns", checked)

    @property
    def sources(self) -> dict[str, str]:
        return {column: name for name, column in self.columns.items()}

    def read(self, table: Table) -> Reading:
        sd = table.matrix(list(self.columns.values()))
        columns = dict(zip(self.columns.values(), sd.T, strict=True))
        for column, values in columns.items():
            if (values < 0).any():
                raise DeclarationError(
                    f"{column!r} has {(values < 0).sum()} negative standard deviation(s), such as "
                    f"{np.nanmin(values):g}. If that is a code for missing, set it to NaN."
                )
        return Reading(sd[None], columns)

    def estimate(self, raw: Floats, exog: Floats, columns: Ints, exact: Mapping[int, str]) -> Block:
        return _RowBlock(self.names, columns, np.ones(len(columns)), raw[0] ** 2, self)
