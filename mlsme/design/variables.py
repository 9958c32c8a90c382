"""The variables of a model, on one set of complete rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mlsme._types import Floats, Ints, Mask
from mlsme.exceptions import DataError, DeclarationError, quoted
from mlsme.measurement.base import Declaration
from mlsme.measurement.table import Table, as_numbers, check_levels


@dataclass(frozen=True, eq=False)
class Variables:
    """Numeric variables, as the columns of one new array, and factors."""

    numeric: tuple[str, ...]
    numbers: Floats
    factors: Mapping[str, pd.Categorical]
    gaps: bool = True  # Whether `numbers` may hold NaN.

    @classmethod
    def read(
        cls, table: Table, names: Sequence[str], as_levels: Collection[str] = ()
    ) -> "Variables":
        """Read text and categorical columns, and those in `as_levels`, as factors."""
        factors = {
            name: table.levels(name, declared=name in as_levels)
            for name in (as_levels if table.all_numbers else names)
            if name in as_levels or table.is_factor(name)
        }
        numeric = tuple(name for name in names if name not in factors)
        numbers, gaps = table.matrix_with_gaps(numeric)
        return cls(numeric, numbers, factors, gaps)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.numeric)}

    def __getitem__(self, name: str) -> Floats:
        return self.numbers[:, self.positions[name]]

    def missing(self) -> dict[str, Mask]:
        """Where values are missing, for each variable that lacks any."""
        gaps = {name: np.asarray(factor.codes < 0) for name, factor in self.factors.items()}
        if self.gaps:
            gaps = dict(zip(self.numeric, np.isnan(self.numbers).T, strict=True)) | gaps
        return {name: gap for name, gap in gaps.items() if gap.any()}

    def take(self, rows: Mask) -> "Variables":
        factors = {name: factor[rows] for name, factor in self.factors.items()}
        return Variables(self.numeric, self.numbers.T.compress(rows, axis=1).T, factors)


@dataclass(frozen=True, eq=False)
class Rows:
    """Which rows of the user's table a model uses, and what each column cost."""

    table: Table
    used: Mask
    losses: Mapping[str, int]

    @property
    def index(self) -> "pd.Index[Any]":
        data = self.table.data
        whole = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(len(data))
        return whole[self.used]

    @property
    def dropped(self) -> int:
        return len(self.used) - int(np.count_nonzero(self.used))

    def lookup(self, what: str, given: Any) -> "pd.Series[Any]":
        """A column's name, or values for all rows or for the used ones, on the used rows."""
        if isinstance(given, str):
            given = self.table.series(given)
        elif isinstance(given, pd.Series) and isinstance(self.table.data, pd.DataFrame):
            whole = self.table.data.index
            given = aligned(what, given, whole if len(given) == len(whole) else self.index)
        if np.ndim(given) != 1 or len(given) not in (len(self.used), self.used.sum()):
            raise DataError(
                f"{what} must be a column's name, or one value for each of the {len(self.used)} "
                f"rows; got the shape {np.shape(given)}."
            )
        values = pd.Series(given)
        values = values[self.used] if len(values) == len(self.used) else values
        if values.isna().any():
            raise DataError(
                f"{what} is missing in {values.isna().sum()} of the model's rows. Fill it in, or "
                "drop those rows before making the model."
            )
        return values

    def weights(self, given: Any) -> Floats:
        """Checked weights for the used rows, with a mean of one."""
        weights = as_numbers("weights", self.lookup("weights", given))
        if weights.min() < 0 or not weights.any():
            raise DataError(
                f"Weights must be at least 0, and not all 0; the least is {weights.min():g}."
            )
        return weights / float(weights.mean())

    def groups(self, given: Any) -> Ints:
        """Checked clusters for the used rows, numbered from zero."""
        codes, labels = pd.factorize(self.lookup("groups", given))
        if len(labels) < 2:
            raise DataError(f"groups needs two or more clusters; every row is in {labels[0]!r}.")
        return codes


def aligned(what: str, values: "pd.Series[Any]", index: "pd.Index[Any]") -> "pd.Series[Any]":
    """A series in the order of an index, which must hold the same labels."""
    if values.index.equals(index) or len(values) != len(index):
        return values
    if not (values.index.is_unique and index.is_unique and index.isin(values.index).all()):
        raise DataError(
            f"The index of {what} does not match the data's. Align them, or pass an array "
            "(.to_numpy()) to match rows by position."
        )
    return values.reindex(index)


def complete_rows(
    table: Table,
    names: Sequence[str],
    blocks: Sequence[Declaration],
    *,
    as_levels: Collection[str] = (),
    also: Mapping[str, Floats] | None = None,
) -> tuple[Variables, list[Floats], Rows]:
    """Read the variables and each block's raw readings, and drop the incomplete rows.

    A row is also dropped where a column in `also` is missing. Its name must be its own.
    """
    readings = [block.read(table) for block in blocks]
    derived = {name: values for reading in readings for name, values in reading.columns.items()}
    variables = Variables.read(table.with_columns(derived), names, as_levels)
    if variables.factors:
        noisy = {name for block in blocks for name in block.names}
        if miscoded := [name for name in variables.factors if name in noisy]:
            raise DeclarationError(
                f"An error is declared for the factor {quoted(miscoded)}. Additive error needs "
                "a number; misclassification is not supported."
            )
    gaps = {name: np.isnan(values) for name, values in {**(also or {}), **derived}.items()}
    gaps = {name: gap for name, gap in gaps.items() if gap.any()} | variables.missing()
    losses = {name: int(gap.sum()) for name, gap in gaps.items()}
    used, raws = np.ones(len(table), dtype=np.bool_), [reading.raw for reading in readings]
    if gaps:
        used = ~np.logical_or.reduce(list(gaps.values()))
        variables, raws = variables.take(used), [take_rows(raw, used.nonzero()[0]) for raw in raws]
    if len(variables.numbers) < 3:
        raise DataError(
            f"Only {used.sum()} of {len(used)} rows are complete, and a model needs 3. "
            f"Missing values by column: {losses}."
        )
    factors = {name: f.remove_unused_categories() for name, f in variables.factors.items()}
    for name, factor in factors.items():
        levels = factor.categories.tolist()
        check_levels(name, levels)
        if len(levels) == 1:
            raise DataError(f"{name!r} is constant: it is always {levels[0]!r}. Leave it out.")
    return Variables(variables.numeric, variables.numbers, factors), raws, Rows(table, used, losses)


def take_rows(array: Floats, rows: Ints) -> Floats:
    """Rows of an (..., n, q) array, with each of its columns contiguous."""
    return array.swapaxes(-1, -2).take(rows, axis=-1).swapaxes(-1, -2)


def constant_columns(exog: Floats) -> list[int]:
    """The columns that take one value, missing values aside."""
    if not len(exog):
        return []
    ends = exog[:: max(1, len(exog) // 8)]
    varies = np.fmax.reduce(ends) > np.fmin.reduce(ends)
    maybe = ((j, np.ascontiguousarray(exog[:, j])) for j in (~varies).nonzero()[0].tolist())
    return [j for j, column in maybe if np.fmax.reduce(column) == np.fmin.reduce(column)]
