"""A design: the outcome, the coded columns and the error of each row."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlsme._types import Floats, Ints
from mlsme.design.coding import Coder
from mlsme.design.terms import Terms
from mlsme.design.variables import Rows, constant_columns, take_rows
from mlsme.exceptions import DataError, DeclarationError, quoted
from mlsme.measurement.base import Block, Declaration
from mlsme.measurement.validation import Validation, recorded


class Source(NamedTuple):
    """A declaration with its readings, from which a block can be estimated on any rows."""

    declaration: Declaration
    columns: Ints
    raw: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """Complete rows, ready for the moments. It owns its arrays."""

    outcome: str
    y: Floats  # (n,)
    exog: Floats  # (n, p), which is W
    terms: Terms
    coder: Coder
    rows: Rows
    sources: tuple[Source, ...]
    blocks: tuple[Block, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.coder.columns

    @property
    def noisy(self) -> tuple[str, ...]:
        return tuple(name for block in self.blocks for name in block.names)

    def _estimated(self) -> "Design":
        if not self.sources:
            return self
        exact = dict(enumerate(self.columns))
        for source in self.sources:
            for column in source.columns.tolist():
                del exact[column]
        if self.terms.constant is not None:
            del exact[self.terms.starts[self.terms.constant]]
        blocks = (s.declaration.estimate(s.raw, self.exog, s.columns, exact) for s in self.sources)
        return replace(self, blocks=tuple(blocks))

    def take(self, rows: Ints) -> "Design":
        """The design on some of its rows, with the error estimated again from those alone."""
        sources = tuple(s._replace(raw=take_rows(s.raw, rows)) for s in self.sources)
        part = replace(self, y=self.y[rows], exog=take_rows(self.exog, rows), sources=sources)
        return part._estimated()

    @cached_property
    def as_recorded(self) -> "Design":
        """The design of an analysis that ignores the error: no instrument is calibrated."""
        undone = [isinstance(source.declaration, Validation) for source in self.sources]
        if not any(undone):
            return self
        exog, sources, blocks = self.exog.copy(), [], []
        for source, block, undo in zip(self.sources, self.blocks, undone, strict=True):
            if undo:
                exog[:, source.columns] = recorded(source.raw)
            else:
                sources.append(source)
                blocks.append(block)
        return replace(self, exog=exog, sources=tuple(sources), blocks=tuple(blocks))


def _constant_term(exog: Floats, coder: Coder) -> int | None:
    constant = constant_columns(exog)
    if len(constant) > 1 or (constant and exog[0, constant[0]] == 0):
        seen = {coder.columns[j]: float(exog[0, j]) for j in constant}
        raise DataError(
            f"These columns are constant: {seen}. One that is not zero may be the intercept; "
            "leave out the rest."
        )
    if constant:
        return int(np.searchsorted(coder.starts, constant[0], side="right") - 1)
    if len(coder.columns) > len(coder.names):
        for term, (start, stop) in enumerate(zip(coder.starts, coder.starts[1:], strict=False)):
            if stop - start > 1 and np.allclose(exog[:, start:stop].sum(axis=1), 1, 0, 1e-12):
                return term
    return None


def assemble(
    outcome: str,
    y: Floats,
    exog: Floats,
    coder: Coder,
    rows: Rows,
    blocks: Sequence[Declaration],
    raws: Sequence[Floats],
) -> Design:
    """Check coded columns, and estimate each declared block on them."""
    if not coder.columns:
        raise DataError("The model has no columns. Give it a covariate or an intercept.")
    position = {name: j for j, name in enumerate(coder.columns)}
    if len(position) < len(coder.columns):
        repeated = [name for name, count in Counter(coder.columns).items() if count > 1]
        raise DataError(f"Several columns are named {quoted(repeated)}. Rename or drop one.")
    if y.min() == y.max():
        raise DataError(f"The outcome {outcome!r} is constant: it is always {y[0]:g}.")
    starts = np.array(coder.starts, dtype=np.intp)
    terms = Terms(coder.names, starts, coder.parents, _constant_term(exog, coder))
    sources = tuple(
        Source(block, np.array([position[name] for name in block.names], dtype=np.intp), raw)
        for block, raw in zip(blocks, raws, strict=True)
    )
    if terms.intercept is not None and any(coder.names[terms.intercept] in b.names for b in blocks):
        raise DeclarationError(
            f"An error is declared for {coder.names[terms.intercept]!r}, which is constant. "
            "Give it a variance of 0, or leave it out."
        )
    return Design(outcome, y, exog, terms, coder, rows, sources)._estimated()
