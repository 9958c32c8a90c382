"""A design from arrays or pandas objects."""

from typing import Any

import numpy as np
import pandas as pd

from mlsme._types import Floats
from mlsme.design.coding import PlainCoder
from mlsme.design.design import Design, assemble
from mlsme.design.variables import aligned, complete_rows, constant_columns
from mlsme.exceptions import DataError, LimitError
from mlsme.measurement.base import Declaration
from mlsme.measurement.binding import Error, bind, declarations, labelled
from mlsme.measurement.table import Table, as_numbers

# Dummies multiply the memory that a table needs, so their number is limited.
MOST_DUMMIES = 2000


def as_array(what: str, values: Any) -> Any:
    """An array of whatever the user gave, with masked entries missing."""
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(np.float64), np.nan)
    try:
        return np.asarray(values)
    except ValueError as error:
        raise DataError(f"{what} is not a rectangular array: {error}") from error


def array_table(array: Any, names: tuple[str, ...]) -> Table:
    if array.dtype.kind in "fiub":
        return Table(array, names)
    return Table.of(pd.DataFrame(array, columns=list(names)).infer_objects())


def _table(exog: Any) -> Table:
    if isinstance(exog, pd.DataFrame | dict) or getattr(exog, "name", None) is not None:
        table = Table.of(exog)
        if not isinstance(getattr(exog, "columns", None), pd.RangeIndex):
            return table
    array = as_array("exog", exog)
    if array.ndim not in (1, 2):
        raise DataError(f"exog must have rows and columns; got the shape {array.shape}.")
    array = array[:, None] if array.ndim == 1 else array
    constant = constant_columns(array)[:1] if array.dtype.kind in "fiub" else []
    names = [f"x{j + 1}" for j in range(array.shape[1] - len(constant))]
    for j in constant:
        names.insert(j, "const")
    if isinstance(exog, pd.DataFrame | pd.Series):
        return Table.of(pd.DataFrame(exog).set_axis(names, axis=1))
    return array_table(array, tuple(names))


def _outcome(endog: Any, table: Table) -> tuple[str, Floats]:
    if isinstance(endog, pd.DataFrame) and endog.shape[1] == 1:
        endog = endog.iloc[:, 0]
    name = "y"
    if isinstance(endog, pd.Series):
        name = name if endog.name is None else str(endog.name)
        if isinstance(table.data, pd.DataFrame):
            endog = aligned("endog", endog, table.data.index)
    else:
        endog = as_array("endog", endog)
        endog = endog[:, 0] if endog.shape[1:] == (1,) else endog
    if endog.shape != (len(table),):
        raise DataError(
            f"endog must have one value for each of exog's {len(table)} rows; "
            f"got the shape {endog.shape}."
        )
    return name, as_numbers(name, endog)


def covariates(table: Table, blocks: list[Declaration]) -> list[str]:
    """A table's columns, with each variable's readings replaced by the variable."""
    sources = {column: name for block in blocks for column, name in block.sources.items()}
    if not sources:
        return list(table.names)
    created = {name for block in blocks for name in block.created}
    names = (
        sources.get(column, column)
        for column in table.names
        if column not in sources or sources[column] in created
    )
    return list(dict.fromkeys(names))


def check_dummies(count: int) -> None:
    if count > MOST_DUMMIES:
        raise LimitError(
            f"The factors and their interactions make about {count} columns, and the limit is "
            f"{MOST_DUMMIES}. Merge levels, or leave out a term."
        )


def check_outcome_apart(endog: Any, exog: Any) -> None:
    """Refuse a frame of covariates that still holds the outcome."""
    named = isinstance(endog, pd.Series) and isinstance(exog, pd.DataFrame) and endog.name in exog
    if named and endog.equals(exog[endog.name]):
        raise DataError(f"The outcome {endog.name!r} is also among the covariates. Drop it there.")


def from_arrays(endog: Any, exog: Any, error: Error, *, intercept: bool = False) -> Design:
    """Every column of `exog` is a term, but for those that a declaration reads."""
    table = _table(exog)
    outcome, y = _outcome(endog, table)
    blocks = declarations(error)
    names = covariates(table, blocks)
    check_outcome_apart(endog, exog)
    named = [] if outcome in names or outcome == "y" else [outcome]
    blocks = bind(labelled(blocks, names), table, names, named)
    label = "the outcome" if outcome in names or outcome in table else outcome
    variables, raws, rows = complete_rows(table, names, blocks, also={label: y})
    check_dummies(sum(len(factor.categories) for factor in variables.factors.values()))
    coder = PlainCoder(variables, names, intercept=intercept)
    return assemble(
        outcome,
        y[rows.used] if rows.dropped else y.copy(),
        coder.code(variables),
        coder,
        rows,
        blocks,
        raws,
    )
