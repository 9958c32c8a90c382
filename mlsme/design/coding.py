"""From variables to the columns of a design, for the data and for new rows alike."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd

from mlsme._types import Floats
from mlsme.design.variables import Variables, constant_columns
from mlsme.exceptions import DataError, quoted
from mlsme.measurement.table import Table


class Coder(ABC):
    """Remembers how a design was coded. Subclasses set the attributes as they first code it."""

    names: tuple[str, ...]  # The terms.
    starts: list[int]
    columns: tuple[str, ...]
    parents: Mapping[int, tuple[int, ...]]

    def __init__(self, variables: Variables) -> None:
        self._numeric, self._first = variables.numeric, variables.numbers[0].copy()
        self._levels = {name: factor.categories for name, factor in variables.factors.items()}

    @abstractmethod
    def code(self, variables: Variables) -> Floats:
        """The design's columns for complete rows."""

    @abstractmethod
    def reads(self, term: int) -> Collection[str]:
        """The variables that a term is made from."""

    def code_new(self, table: Table, wanted: Collection[str]) -> Floats:
        """Code new rows, reading only the `wanted` variables; a row that lacks one is all NaN.

        The other variables take the values of the data's first row.
        """
        numbers = np.tile(self._first, (len(table), 1))
        at = [j for j, name in enumerate(self._numeric) if name in wanted]
        numbers[:, at] = table.matrix([self._numeric[j] for j in at])
        factors = {
            name: _known_levels(name, table.series(name), levels)
            if name in wanted
            else pd.Categorical.from_codes(np.zeros(len(table), dtype=int), levels)
            for name, levels in self._levels.items()
        }
        variables = Variables(self._numeric, numbers, factors)
        gaps = variables.missing()
        if not gaps and len(table):
            return self.code(variables)
        exog = np.full((len(table), len(self.columns)), np.nan)
        complete = ~np.logical_or.reduce([np.zeros(len(table), dtype=bool), *gaps.values()])
        if complete.any():
            exog[complete] = self.code(variables.take(complete))
        return exog


def _known_levels(name: str, column: "pd.Series[Any]", levels: "pd.Index[Any]") -> pd.Categorical:
    codes, seen = pd.factorize(column)
    known = {level: code for code, level in enumerate(levels.tolist())}
    if unseen := [level for level in seen.tolist() if level not in known]:
        raise DataError(
            f"{name!r} has the level {quoted(unseen)}, which the model has not seen; it knows "
            f"{quoted(levels.tolist())}. Recode those rows, or set them to NaN."
        )
    recode = np.array([*(known[level] for level in seen.tolist()), -1])
    return pd.Categorical.from_codes(recode[codes], levels)


class PlainCoder(Coder):
    """Each term is one variable: a number as it is, a factor as dummies.

    A factor omits its first level, unless it is the first factor of a design with no constant.
    """

    def __init__(self, variables: Variables, names: Sequence[str], *, intercept: bool) -> None:
        super().__init__(variables)
        self.names, self.parents = ("Intercept",) * intercept + tuple(names), {}
        self._intercept = intercept
        if not self._levels:
            self.columns, self.starts = self.names, list(range(len(self.names) + 1))
            return
        constant = intercept or constant_columns(variables.numbers)
        self._full = None if constant else next(iter(self._levels))
        labels = [self._labels(name) for name in self.names]
        self.columns = tuple(label for term in labels for label in term)
        self.starts = list(accumulate(map(len, labels), initial=0))

    def _labels(self, name: str) -> list[str]:
        if name not in self._levels:
            return [name]
        if name == self._full:
            return [f"{name}[{level}]" for level in self._levels[name]]
        return [f"{name}[T.{level}]" for level in self._levels[name][1:]]

    def reads(self, term: int) -> Collection[str]:
        return () if term < self._intercept else (self.names[term],)

    def code(self, variables: Variables) -> Floats:
        if self.names == variables.numeric:
            return variables.numbers
        exog = np.empty((len(variables.numbers), len(self.columns)), order="F")
        exog[:, : self._intercept] = 1
        for term in range(self._intercept, len(self.names)):
            name, start, stop = self.names[term], self.starts[term], self.starts[term + 1]
            if name in self._levels:
                coded = np.arange(name != self._full, len(self._levels[name]))
                exog[:, start:stop] = (coded[:, None] == variables.factors[name].codes).T
            else:
                exog[:, start] = variables[name]
        return exog
