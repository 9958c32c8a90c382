"""What every declaration provides, and the block of row errors that it turns into."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from mlsme._types import Floats, Ints, Mask
from mlsme.exceptions import DeclarationError
from mlsme.measurement.table import Table

Value = TypeVar("Value")


class FrozenMap(Mapping[str, Value]):
    """A mapping that cannot be changed and, unlike a mapping proxy, can be pickled."""

    def __init__(self, items: Mapping[str, Value]) -> None:
        self._items = dict(items)

    def __getitem__(self, name: str) -> Value:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


def by_name(given: Any, example: str, check: Callable[[str, Any], Value]) -> FrozenMap[Value]:
    """Freeze a user's mapping from variable names, checking each entry."""
    if not isinstance(given, Mapping | pd.Series) or not len(given):
        raise DeclarationError(f"Give a mapping from names, such as {example}; got {given!r}.")
    items = {str(name): check(str(name), value) for name, value in given.items()}
    if len(items) < len(given):
        raise DeclarationError(f"A name is declared twice in {list(given.keys())}. Remove one.")
    return FrozenMap(items)


def column_name(name: str, value: object) -> str:
    if not isinstance(value, str | int):
        raise DeclarationError(f"For {name!r}, give the name of a column; got {value!r}.")
    return str(value)


class Influence(NamedTuple):
    """What estimating a block adds to each row's ψ: ``own + moved @ (features' W)``."""

    own: Floats  # (n, q), added in the block's columns
    moved: Floats  # (n, c): the row's pull on the c parameters that adjust W, times β
    features: Floats  # (n, c): how far each parameter lowers the row's W, times its weight


@dataclass(frozen=True, eq=False)
class Block:
    """The errors of q columns, independent of all other blocks.

    Row i has covariance ``load[i] * cov``. `cov` is a matrix, or the diagonal of one; only
    with a diagonal may a row have a load for each variable.
    """

    names: tuple[str, ...]
    columns: Ints
    cov: Floats  # (q, q) or (q,)
    load: Floats  # (n, 1) or (n, q)
    weights: Floats | None = field(default=None, kw_only=True)  # Those of a weighted fit.

    # Whether new rows can only be observed with all exact columns at hand.
    calibrated: ClassVar[bool] = False

    @cached_property
    def at(self) -> slice | Ints:
        """`columns`, as a slice where they are adjacent, so that indexing copies nothing."""
        adjacent = (self.columns[1:] - self.columns[:-1] == 1).all()
        return slice(self.columns[0], self.columns[-1] + 1) if adjacent else self.columns

    def named(self, wanted: Mask) -> list[str]:
        return [name for name, want in zip(self.names, wanted, strict=True) if want]

    def loads(self, rows: slice | Ints) -> Floats:
        return self.load[rows]

    def total(self) -> Floats:
        """The block's part of D, in the shape of `cov`."""
        return self.cov * (
            self.load.sum(axis=0) if self.weights is None else self.weights @ self.load
        )

    def times(self, beta: Floats, rows: slice | Ints) -> Floats:
        """Σᵢβ for some rows, given the block's q coefficients."""
        pull = self.cov @ beta if self.cov.ndim == 2 else self.cov * beta
        return np.multiply(self.loads(rows), pull, order="F")

    def true_values(self, table: Table, wanted: Mask) -> Floats:
        """The wanted variables of new rows that are stated to be free of error."""
        return table.matrix(self.named(wanted))

    def observe(self, table: Table, wanted: Mask, exact: Floats) -> tuple[Floats, Floats | None]:
        """The wanted variables of new noisy rows, and their loads: None if as in training."""
        return self.true_values(table, wanted), None


class EstimatedBlock(Block, ABC):
    """A block that was estimated from the rows, which standard errors must allow for."""

    @abstractmethod
    def influence(
        self, beta: Floats, weights: Floats, residuals: Floats, factor: float
    ) -> Influence:
        """Each row's influence at the block's coefficients, with `cov` multiplied by `factor`."""


class Reading(NamedTuple):
    """What a declaration takes from a table, beyond the variables' own columns."""

    raw: Floats  # (slots, n, q), resampled with the rows
    columns: Mapping[str, Floats]  # By name: a row is dropped where one of these is NaN.


@dataclass(frozen=True)
class Declaration(ABC):
    """A statement about the error in some named variables."""

    # The field that maps each variable's name to what is declared about it.
    _entries: ClassVar[str]
    # Whether the columns in `sources` measure the variable, and so cannot be covariates.
    sources_are_readings: ClassVar[bool] = True

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(getattr(self, self._entries))

    @property
    def sources(self) -> dict[str, str]:
        """Each further column that is read, with the variable that it serves."""
        return {}

    @property
    def created(self) -> tuple[str, ...]:
        """The names that need not be columns of the data."""
        return ()

    @property
    def exact(self) -> tuple[str, ...]:
        """The names that are declared to have no error after all."""
        return ()

    def restrict(self, names: Sequence[str]) -> Self:
        """The same declaration for some of its variables."""
        entries, part = getattr(self, self._entries), copy.copy(self)
        object.__setattr__(part, self._entries, FrozenMap({name: entries[name] for name in names}))
        return part

    def read(self, table: Table) -> Reading:
        return Reading(np.empty((0, len(table), 0)), {})

    @abstractmethod
    def estimate(self, raw: Floats, exog: Floats, columns: Ints, exact: Mapping[int, str]) -> Block:
        """Make the block from complete rows, writing any adjusted values into `exog`.

        `columns` are the variables' positions, and `exact` names the error-free columns that
        vary, by position.
        """
