"""Errors estimated from repeated readings."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlsme._types import Floats, Ints, Mask
from mlsme.exceptions import DataError, DeclarationError, quoted
from mlsme.measurement.base import (
    Block,
    Declaration,
    EstimatedBlock,
    Influence,
    Reading,
    by_name,
    column_name,
)
from mlsme.measurement.table import Table, row_chunks


def _reading_columns(name: str, given: Any) -> tuple[str, ...]:
    ordered = isinstance(given, Iterable) and not isinstance(given, str | set)
    columns = tuple(column_name(name, column) for column in given) if ordered else ()
    if len(columns) < 2:
        raise DeclarationError(f"{name!r} needs a list of two or more columns; got {given!r}.")
    return columns


def _row_means(raw: Floats) -> tuple[Floats, Floats]:
    """Each row's mean reading, and which of the occasions it has, as a (J, n) array of 0 and 1."""
    present = ~np.isnan(raw[:, :, 0])
    means = np.zeros_like(raw[0])
    for readings, there in zip(raw, present, strict=True):
        np.add(means, readings, out=means, where=there[:, None])
    counts = present.sum(axis=0)
    means /= np.where(counts, counts, np.nan)[:, None]
    return means, present.astype(np.float64)


@dataclass(frozen=True, eq=False)
class ReplicateBlock(EstimatedBlock):
    """`cov` is S, the covariance of one reading, and a row's load is 1/mᵢ."""

    declaration: "Replicates"
    exog: Floats  # The design, which holds the adjusted means.
    raw: Floats  # (J, n, q)
    present: Floats  # (J, n)
    effects: Floats  # (J, q), summing to zero over the occasions
    solver: Floats  # (J, J): turns sums of within-row deviations into effects

    def influence(
        self, beta: Floats, weights: Floats, residuals: Floats, factor: float
    ) -> Influence:
        share = self.load[:, 0]
        features = self.present * (share * weights)
        spread = factor * (weights @ share) / (1 / share - 1).sum()
        lever = self.solver @ (features @ residuals)
        own = np.multiply.outer(self.cov @ beta, spread * (1 - 1 / share)).T
        along = np.empty_like(self.present)
        for rows in row_chunks(len(own)):
            means = self.exog[rows, self.at]
            errors = _deviations(self.raw[:, rows], means, self.effects)
            along[:, rows] = errors @ beta
            errors *= (spread * along[:, rows] - lever[:, None])[..., None]
            own[rows] += errors.sum(axis=0)
        return Influence(own, along.T @ self.solver, features.T)

    def true_values(self, table: Table, wanted: Mask) -> Floats:
        if all(name in table for name in self.named(wanted)):
            return super().true_values(table, wanted)
        return self.observe(table, wanted, np.empty(0))[0]

    def observe(self, table: Table, wanted: Mask, exact: Floats) -> tuple[Floats, Floats | None]:
        part = self.declaration.restrict(self.named(wanted))
        if not any(column in table for column in part.sources):
            return super().true_values(table, wanted), None
        absent = {c: np.full(len(table), np.nan) for c in part.sources if c not in table}
        for name, columns in part.columns.items():
            if absent.keys() >= set(columns):
                raise DataError(f"The data have no reading of {name!r}: give {quoted(columns)}.")
        means, present = _row_means(part.readings(table.with_columns(absent)))
        share = 1 / np.maximum(present.sum(axis=0), 1)
        return means - (present * share).T @ self.effects[:, wanted], share[:, None]


def _deviations(raw: Floats, means: Floats, effects: Floats) -> Floats:
    """Readings less their rows' means and their occasions' effects; zero where there are none."""
    deviations = raw - means
    deviations -= effects[:, None]
    np.copyto(deviations, 0, where=np.isnan(raw[..., :1]))
    return deviations


@dataclass(frozen=True)
class Replicates(Declaration):
    """Repeated readings, whose mean is the covariate and whose scatter gives its error.

    Rows may have different numbers of readings, and a row with one reading stays in. The
    j-th columns of all variables are one occasion: their errors may be correlated, and an
    occasion counts for a row when all of the model's variables are there.

    Parameters
    ----------
    columns : mapping
        From a new name to the columns of its readings, in order of occasion.
    transform : callable, optional
        Applied to each reading first, such as `numpy.log1p`.
    center : bool
        Remove the occasion effects, so that a shift between occasions does not count as error.

    Examples
    --------
    >>> import mlsme
    >>> error = mlsme.Replicates({"sbp": ["sbp_1", "sbp_2", "sbp_3"]})
    >>> data = mlsme.datasets.nhanes()
    >>> model = mlsme.CorrectedLS.from_formula("hba1c ~ sbp", data, error=error)
    >>> model.diagnose().reliabilities.round(2).to_dict()
    {'sbp': 0.99}
    """

    columns: Mapping[str, Sequence[str]]
    transform: Callable[[Floats], Any] | None = None
    center: bool = True

    _entries = "columns"

    def __post_init__(self) -> None:
        columns = by_name(self.columns, '{"fat": ["fat_1", "fat_2"]}', _reading_columns)
        object.__setattr__(self, "columns", columns)
        counts = {name: len(readings) for name, readings in columns.items()}
        if len(set(counts.values())) > 1:
            raise DeclarationError(
                f"Variables in one Replicates need the same number of columns; got {counts}. "
                "Declare those measured on other occasions separately, in a list."
            )
        uses = Counter(column for readings in columns.values() for column in readings)
        if repeated := [column for column, count in uses.items() if count > 1]:
            raise DeclarationError(f"{quoted(repeated)} is listed twice. List each reading once.")
        if self.transform is not None and not callable(self.transform):
            raise DeclarationError(
                f"transform must be a function, such as numpy.log1p; got {self.transform!r}."
            )

    @property
    def sources(self) -> dict[str, str]:
        return {column: name for name, readings in self.columns.items() for column in readings}

    @property
    def created(self) -> tuple[str, ...]:
        return self.names

    def _transformed(self, column: str, values: Floats) -> Floats:
        if self.transform is None:
            return values
        there = ~np.isnan(values)
        result = np.full(len(values), np.nan)
        with np.errstate(all="ignore"):
            result[there] = self.transform(values[there])
        bad = there & ~np.isfinite(result)
        if bad.any():
            raise DataError(
                f"The transform is not finite for {bad.sum()} value(s) of {column!r}, such as "
                f"{values[bad][0]:g}. Use one that takes them, such as numpy.log1p for zeros."
            )
        return result

    def readings(self, table: Table) -> Floats:
        """The transformed readings, (J, n, q), with NaN throughout an incomplete occasion."""
        occasions = list(zip(*self.columns.values(), strict=True))
        raw = np.empty((len(occasions), len(self.columns), len(table)))
        for readings, columns in zip(raw, occasions, strict=True):
            for values, column in zip(readings, columns, strict=True):
                values[:] = self._transformed(column, table.numbers(column))
            readings[:, np.isnan(readings).any(axis=0)] = np.nan
        return raw.transpose(0, 2, 1)

    def read(self, table: Table) -> Reading:
        raw = self.readings(table)
        return Reading(raw, dict(zip(self.names, _row_means(raw)[0].T, strict=True)))

    def estimate(self, raw: Floats, exog: Floats, columns: Ints, exact: Mapping[int, str]) -> Block:
        means, present = _row_means(raw)
        counts = present.sum(axis=0)
        shares, chunks = present / counts, list(row_chunks(len(means)))
        effects, solver, rank = np.zeros_like(raw[:, 0]), np.zeros((len(raw), len(raw))), 0
        if self.center:
            normal = np.diag(present.sum(axis=1)) - shares @ present.T
            solver = np.linalg.pinv(normal, 1e-11, hermitian=True)
            rank = round(np.trace(solver @ normal))
            sums = [_deviations(raw[:, rows], means[rows], effects).sum(axis=1) for rows in chunks]
            effects = solver @ np.sum(sums, axis=0)
        freedom = (counts - 1).sum() - rank
        if freedom < 1:
            raise DeclarationError(
                f"{int((counts > 1).sum())} of {len(counts)} rows have two or more readings of "
                f"{quoted(self.names)}, too few to estimate the error. Check the columns "
                f"{quoted(list(self.sources))}, or declare a KnownCovariance."
            )
        scatter = np.zeros((len(columns), len(columns)))
        for rows in chunks:
            means[rows] -= (effects.T @ shares[:, rows]).T
            errors = _deviations(raw[:, rows], means[rows], effects)
            scatter += (errors.mT @ errors).sum(axis=0)
        exog[:, columns] = means
        load = 1 / counts[:, None]
        return ReplicateBlock(
            self.names, columns, scatter / freedom, load, self, exog, raw, present, effects, solver
        )
