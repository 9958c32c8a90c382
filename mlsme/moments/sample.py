"""A design in working coordinates, with its moments and the checks on them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlsme._types import Floats, Ints, Mask
from mlsme.design.design import Design
from mlsme.exceptions import DataError, InadmissibleError, LimitError, quoted
from mlsme.measurement.base import Block
from mlsme.measurement.table import row_chunks
from mlsme.moments.coordinates import ROUNDING, Coordinates
from mlsme.moments.moments import Moments, blamed, margin, positive_definite
from mlsme.moments.products import gram_of

MOST_COLUMNS = 2000
# Up to this width the full moments are cheap, and are checked as soon as a model is made.
_NARROW = 500


@dataclass(frozen=True, eq=False)
class Sample:
    """A design whose error covariance is multiplied by `factor`; 0 ignores the error."""

    design: Design
    coordinates: Coordinates
    factor: float = 1.0

    @classmethod
    def of(cls, design: Design) -> "Sample":
        """Refuse degenerate columns, at a cost no greater than that of any later use."""
        with np.errstate(over="ignore", invalid="ignore"):
            sample = cls(design, Coordinates.of(design.y, design.exog, design.terms))
            if sample.narrow:
                _ = sample.moments
            else:
                sample._check_duplicates()
        return sample

    @property
    def n(self) -> int:
        return len(self.design.y)

    @property
    def p(self) -> int:
        return len(self.design.columns)

    @property
    def has_full_model(self) -> bool:
        return self.p < self.n and self.p <= MOST_COLUMNS

    @property
    def narrow(self) -> bool:
        return self.p < self.n and self.p <= _NARROW

    @cached_property
    def y(self) -> Floats:
        return self.design.y - self.coordinates.level

    @cached_property
    def working(self) -> Floats:
        """All rows in working coordinates. Only wide designs are held this way."""
        return self.coordinates.rows(self.design.exog)

    @cached_property
    def squares(self) -> Floats:
        """The diagonal of M."""
        if self.narrow:
            return self.moments.gram.diagonal()
        squares: Floats = np.einsum("ij,ij->j", self.working, self.working)
        return squares

    def scaled(self, factor: float) -> "Sample":
        """The same rows with the error covariance multiplied by `factor`."""
        other = replace(self, factor=self.factor * factor)
        if "moments" in vars(self):
            vars(other)["moments"] = self.moments.scaled(factor)
        return other

    @cached_property
    def naive(self) -> "Sample":
        """The sample of an analysis that ignores the error."""
        if not self.design.blocks:
            return self
        recorded = self.design.as_recorded
        return (self if recorded is self.design else Sample.of(recorded)).scaled(0.0)

    def blocks(self, weights: Floats | None) -> list[Block]:
        return [b if weights is None else replace(b, weights=weights) for b in self.design.blocks]

    @cached_property
    def _totals(self) -> list[Floats]:
        return [block.total() for block in self.design.blocks]

    def error_diagonal(self) -> Floats:
        diagonal = np.zeros(self.p)
        for block, total in zip(self.design.blocks, self._totals, strict=True):
            diagonal[block.columns] = total if total.ndim == 1 else total.diagonal()
        return self.factor * diagonal

    def error_times(self, coefs: Floats) -> Floats:
        """Rows of coefficients, (rows, p), multiplied by D."""
        product = np.zeros_like(coefs)
        for block, total in zip(self.design.blocks, self._totals, strict=True):
            own = coefs[:, block.at]
            product[:, block.at] = self.factor * (own * total if total.ndim == 1 else own @ total)
        return product

    def error_of(self, columns: Ints, weights: Floats | None = None) -> Floats:
        """D, cut to some columns."""
        error, place = np.zeros((len(columns), len(columns))), np.full(self.p, -1)
        place[columns] = np.arange(len(columns))
        for position, block in enumerate(self.blocks(weights)):
            total = self._totals[position] if weights is None else block.total()
            asked = (place[block.columns] >= 0).nonzero()[0]
            at = place[block.columns[asked]]
            if total.ndim == 1:
                error[at, at] = self.factor * total[asked]
            else:
                error[at[:, None], at] = self.factor * total[asked[:, None], asked]
        return error

    def _accumulate(self, columns: Ints, weights: Floats | None) -> Moments:
        k, y, exog = len(columns), self.y, self.design.exog
        pick = slice(None) if k == self.p else columns
        gram, cross = np.zeros((k, k)), np.zeros(k)
        for rows in row_chunks(self.n):
            chunk = (self.coordinates.rows(exog[rows]) if self.narrow else self.working[rows])[
                :, pick
            ]
            gram += gram_of(chunk if weights is None else chunk * np.sqrt(weights[rows, None]))
            cross += (y[rows] if weights is None else y[rows] * weights[rows]) @ chunk
        total = np.asarray(y @ y if weights is None else (weights * y) @ y)
        return Moments(self.n, gram, self.error_of(columns, weights), cross, total)

    def check_size(self, k: int) -> None:
        """Refuse an unpenalised fit of k columns that is past the limits."""
        if k >= self.n or k > MOST_COLUMNS:
            raise LimitError(
                f"This needs fewer columns than rows, and at most {MOST_COLUMNS}; it would have "
                f'{k} columns and {self.n} rows. Use select(search="scad").'
            )

    @cached_property
    def moments(self) -> Moments:
        """The moments of the full design, which has full rank."""
        self.check_size(self.p)
        columns = np.arange(self.p)
        return self._full_rank(self._accumulate(columns, None), columns)

    def moments_of(self, columns: Ints, weights: Floats | None = None) -> Moments:
        """The moments of some columns, in rising order, whatever their rank."""
        if weights is None and "moments" in vars(self):
            return self.moments if len(columns) == self.p else self.moments.cut(columns)
        return self._accumulate(columns, weights)

    def admissible(
        self, chosen: Mask, weights: Floats | None = None, what: str = "The model"
    ) -> Moments:
        """The moments of a set of columns, or a refusal that says why it cannot be fitted."""
        columns = chosen.nonzero()[0]
        self.check_size(len(columns))
        moments = self.moments_of(columns, weights)
        if positive_definite(moments.corrected, moments.floor):
            return moments
        least, shares = margin(self._full_rank(moments, columns))
        names = self._quoted(columns[blamed(shares)])
        raise InadmissibleError(
            f"{what} is inadmissible: the error declared for {names} is "
            f"as large as the variation left in them given the other columns (margin {least:.3g}), "
            "so no corrected estimate exists. If their errors are correlated, declare them by "
            "Replicates or a full covariance. Otherwise leave one out, or let select() choose."
        )

    def _quoted(self, columns: Ints) -> str:
        return quoted([self.design.columns[j] for j in columns])

    def _check_squares(self, squares: Floats, total: float, columns: Ints) -> None:
        if not (1e-100 < total < 1e100 and squares.max() < 1e100):
            huge = self._quoted(columns[~(squares < 1e100)]) or repr(self.design.outcome)
            raise DataError(f"The values of {huge} are too large or small to square. Rescale them.")
        flat = squares <= ROUNDING * self.n * self.coordinates.centre[columns] ** 2 + 1e-100
        if flat.any():
            raise DataError(
                f"{self._quoted(columns[flat])} is constant to rounding, or is determined by its "
                "main effects. Leave it out, merge empty levels, or centre and rescale it."
            )

    def _full_rank(self, moments: Moments, columns: Ints) -> Moments:
        self._check_squares(moments.gram.diagonal(), float(moments.total), columns)
        if positive_definite(moments.gram, moments.floor):
            return moments
        size = np.sqrt(moments.gram.diagonal())
        null = np.linalg.eigh(moments.gram / np.outer(size, size))[1][:, 0]
        involved = np.zeros(self.p, dtype=np.bool_)
        involved[columns[abs(null) > 1e-3]] = True
        terms = self.design.terms
        names = [terms.names[term] for term in np.unique(terms.owner[involved])]
        raise DataError(
            f"{quoted(names)} are collinear: one is a copy or a combination of the others. "
            "Leave one out."
        )

    def _check_duplicates(self) -> None:
        """Find columns that are multiples of one another, by their angles to fixed directions."""
        self._check_squares(self.squares, float(self.y @ self.y), np.arange(self.p))
        directions = np.sin(np.outer([1.0, np.e], np.arange(1, self.n + 1) ** 1.5))
        keys = np.abs(directions @ self.working) / np.sqrt(self.squares)
        order = keys[0].argsort()
        for at in (np.abs(np.diff(keys[:, order])).max(axis=0) < 1e-11).nonzero()[0]:
            pair = np.sort(order[at : at + 2])
            first, second = self.working[:, pair].T
            if (first @ second) ** 2 > (1 - 1e-12) * self.squares[pair].prod():
                raise DataError(
                    f"{self._quoted(pair)} are collinear: one copies the other. Leave one out."
                )
