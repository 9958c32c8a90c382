"""The user's columns by name, read as numbers or as levels, or refused with the cause."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from mlsme._types import Floats
from mlsme.exceptions import DataError, LimitError, quoted, suggestion

MOST_LEVELS = 200

_NUMERIC = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
_TEXT = {"string", "mixed", "mixed-integer", "categorical"}
_NUMBER = re.compile(r"[$€£]?\s*[-+−]?[\d.,'\s]*\d\.?(e[-+]?\d+)?\s*%?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    """A frame or a numeric array, with any columns derived from it. It is never written to."""

    data: pd.DataFrame | Floats
    names: tuple[str, ...]
    derived: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Any) -> "Table":
        """Wrap a frame, a series or a mapping of columns."""
        if not isinstance(data, pd.DataFrame | pd.Series | Mapping):
            raise DataError(f"The data must be a pandas DataFrame; got a {type(data).__name__}.")
        frame = data.copy(deep=False) if isinstance(data, pd.DataFrame) else pd.DataFrame(data)
        return cls(frame, tuple(map(str, frame.columns.tolist())))

    def __len__(self) -> int:
        return len(self.data)

    def __contains__(self, name: object) -> bool:
        return name in self._positions or name in self.derived

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def all_numbers(self) -> bool:
        """Whether every column is a plain number, under a name of its own."""
        if not isinstance(self.data, pd.DataFrame):
            return True
        plain = all(isinstance(t, np.dtype) and t.kind in "fiu" for t in set(self.data.dtypes))
        return plain and len(self._positions) == len(self.names)

    def with_columns(self, columns: Mapping[str, Floats]) -> "Table":
        return replace(self, derived={**self.derived, **columns}) if columns else self

    def series(self, name: str) -> "pd.Series[Any]":
        """A column as the user gave it."""
        if name in self.derived:
            return pd.Series(self.derived[name], copy=False)
        if name not in self._positions:
            known = [*self.names, *self.derived]
            raise DataError(f"The data have no column {name!r}. {suggestion(name, known)}")
        if len(self._positions) < len(self.names) and self.names.count(name) > 1:
            raise DataError(f"The data have several columns named {name!r}. Rename or drop one.")
        if isinstance(self.data, pd.DataFrame):
            return self.data[self.data.columns[self._positions[name]]]
        return pd.Series(self.data[:, self._positions[name]], copy=False)

    def is_factor(self, name: str) -> bool:
        if self.all_numbers and name in self:
            return False
        return infer_dtype(self.series(name)) in _TEXT

    def numbers(self, name: str) -> Floats:
        return as_numbers(name, self.series(name))

    def matrix(self, names: Sequence[str]) -> Floats:
        """A new array of the named columns, each contiguous, with NaN for a missing value."""
        return self.matrix_with_gaps(names)[0]

    def matrix_with_gaps(self, names: Sequence[str]) -> tuple[Floats, bool]:
        """The same array, and whether any value is missing."""
        values = np.empty((len(self), len(names)), order="F")
        if tuple(names) == self.names and self.all_numbers and not self.derived:
            source, finite = np.asarray(self.data), True
            for rows in row_chunks(len(source), 2048):
                values[rows] = source[rows]
                finite = finite and bool(np.isfinite(source[rows]).all())
            if finite or not np.isinf(values).any():
                return values, not finite
        for position, name in enumerate(names):
            values[:, position] = self.numbers(name)
        return values, bool(np.isnan(values).any())

    def levels(self, name: str, *, declared: bool) -> pd.Categorical:
        """A column as a factor. Unless it is `declared` one, text must look like levels."""
        column = self.series(name)
        try:
            factor = pd.Categorical(column)
        except TypeError as error:
            raise DataError(f"{name!r} must hold one number or level a row: {error}.") from error
        if not declared and not isinstance(column.dtype, pd.CategoricalDtype):
            _check_text(name, factor)
        return factor


def row_chunks(n: int, size: int = 8192) -> Iterator[slice]:
    """Slices of rows small enough that what is computed from them stays in the cache."""
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def _check_finite(name: str, values: Floats) -> None:
    infinite = np.isinf(values)
    if infinite.any():
        raise DataError(
            f"{name!r} has {infinite.sum()} infinite value(s), such as {values[infinite][0]}. "
            "Correct them, or set them to NaN to drop those rows."
        )


def as_numbers(name: str, column: Any) -> Floats:
    """A series or a vector as floats, with NaN where a value is missing. It may be a view."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiub":
        values = np.asarray(column, dtype=np.float64)
    else:
        column = pd.Series(column)
        present = column.dropna()
        if len(present) and infer_dtype(present) not in _NUMERIC:
            example = _oddest(present.astype(str).unique().tolist())
            raise DataError(
                f"{name!r} must hold numbers, but its type is {column.dtype} and it has values "
                f"such as {example!r}. Convert it, for example with pandas.to_numeric."
            )
        values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    _check_finite(name, values)
    return values


def _oddest(values: list[Any]) -> Any:
    """The first value that is not a plain number, or else the first."""
    unread = pd.to_numeric(pd.Series(list(map(str, values))), errors="coerce").isna()
    return values[int(np.argmax(unread))]


def _check_text(name: str, factor: pd.Categorical) -> None:
    levels = factor.categories[:1000].tolist() + factor.categories[1000:][-1000:].tolist()
    bare = [str(level).strip().casefold() for level in levels]
    numbers = sum(bool(_NUMBER.fullmatch(text)) for text in bare)
    censored = sum(bool(_NUMBER.fullmatch(text.lstrip("<>≤≥=~"))) for text in bare)
    if numbers and 2 * censored >= len(levels):
        raise DataError(
            f"{name!r} holds numbers stored as text, such as {_oddest(levels)!r}. Convert it with "
            "pandas.to_numeric, or read it with read_csv's decimal= and na_values=. If these "
            'are levels, use astype("category").'
        )
    counts = Counter(bare)
    odd = [level for level, text in zip(levels, bare, strict=True) if not text or counts[text] > 1]
    if odd:
        raise DataError(
            f"{name!r} has levels that are blank or differ only in case or spacing: "
            f"{quoted(odd)}. Merge them or set them to NaN. If they are meant, use "
            'astype("category").'
        )


def check_levels(name: str, levels: Sequence[object]) -> None:
    if len(levels) > MOST_LEVELS:
        raise LimitError(
            f"{name!r} has {len(levels)} levels ({quoted(levels[:3])}, ...), and a factor may have "
            f"{MOST_LEVELS}. Merge levels, convert it to numbers, or leave it out."
        )
