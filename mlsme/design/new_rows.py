"""Coding the rows for which a prediction is asked."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlsme._types import Floats, Mask
from mlsme.design.arrays import array_table, as_array
from mlsme.design.design import Design
from mlsme.exceptions import DataError, MlsmeError, quoted
from mlsme.measurement.table import Table


class NewRows(NamedTuple):
    """Coded rows. Only the columns of the chosen terms have meaning."""

    exog: Floats
    loads: list[Floats | None]  # By block; None where the rows are as noisy as the data.
    labels: "pd.Index[Any] | None"


def _table(design: Design, new: Any) -> tuple[Table, "pd.Index[Any] | None"]:
    names = design.rows.table.names
    if isinstance(new, pd.Series):
        one_row = new.name not in names and set(new.index) & {*names, *design.noisy}
        new = new.to_frame().T.infer_objects() if one_row else new.to_frame(new.name or names[0])
    if isinstance(new, dict):
        new = pd.DataFrame([new] if all(np.ndim(value) == 0 for value in new.values()) else new)
    index = new.index if isinstance(new, pd.DataFrame) else None
    if index is not None and not isinstance(new.columns, pd.RangeIndex):
        return Table.of(new), index
    array = as_array("new", new)
    if array.ndim == 1:
        array = array[:, None] if len(names) == 1 else array[None]
    if array.ndim != 2 or array.shape[1] != len(names):
        raise DataError(
            f"Give new rows as a DataFrame, or as an array with the {len(names)} columns "
            f"{quoted(names)}; got the shape {array.shape}."
        )
    return array_table(array, names), index


def check_covariates(covariates: str) -> None:
    if covariates not in ("true", "observed"):
        raise MlsmeError(
            "covariates must be 'true', for values free of error, or 'observed', for values "
            f"measured like the data; got {covariates!r}."
        )


def code_new(design: Design, new: Any, chosen: Mask, covariates: str) -> NewRows:
    """Code new rows, reading only the variables that the chosen terms need."""
    check_covariates(covariates)
    table, index = _table(design, new)
    columns, observed = design.terms.columns(chosen), covariates == "observed"
    if observed and any(b.calibrated and columns[b.columns].any() for b in design.blocks):
        chosen = np.ones_like(chosen)
    wanted = {name for term in chosen.nonzero()[0].tolist() for name in design.coder.reads(term)}
    if (
        design.terms.intercept is not None
        and design.terms.names[design.terms.intercept] not in table
    ):
        wanted.discard(design.terms.names[design.terms.intercept])
    exog = design.coder.code_new(table, wanted.difference(design.noisy))
    loads: list[Floats | None] = [None] * len(design.blocks)
    for position, block in enumerate(design.blocks):
        needed = columns[block.columns]
        if not needed.any():
            continue
        if observed:
            exog[:, block.columns[needed]], loads[position] = block.observe(table, needed, exog)
        else:
            exog[:, block.columns[needed]] = block.true_values(table, needed)
    return NewRows(exog, loads, index)
