"""The SCAD path: its grid, and for a wide design the working sets on which it is solved."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlsme._types import Floats, Ints, Mask
from mlsme.design.terms import Terms
from mlsme.moments.moments import Moments, positive_definite
from mlsme.search.descent import SOLVED, TOLERANCE, TOO_WIDE, Descent, Shared, follow_paths

GRID_SIZE = 50
MOST_ACTIVE = 2000

# A working set serves this many values of λ before the terms outside it are checked.
_LOOK_AHEAD = 5


class Path(NamedTuple):
    """One path or, with a leading axis, a batch. Only the first `reached` points are solutions."""

    lambdas: Floats  # (λ,)
    coefs: Floats  # (λ, p)
    units: Floats  # (terms,): a coefficient times its unit is what the penalty sees.
    reached: Ints
    status: Ints

    def sets(self, terms: Terms, kept: Mask) -> Mask:
        """The active terms at each λ, with the kept ones and all main effects."""
        active = self.coefs != 0
        if len(terms) < active.shape[-1]:
            active = np.logical_or.reduceat(active, terms.starts[:-1], axis=-1)
        return terms.closed(active | kept)


class Wide(NamedTuple):
    """The moments of a design too wide for its p × p matrices to be worth forming."""

    n: int
    diagonal: Floats  # Of C.
    floor: Floats
    cross: Floats
    total: Floats
    cut: Callable[[Ints], Moments]  # The moments of some columns, in rising order.
    times: Callable[[Floats], Floats]  # Multiplies sparse rows of coefficients by C.


def _units(
    n: int, diagonal: Floats, floor: Floats, terms: Terms, kept: Mask, standardize: bool
) -> Floats:
    spread = np.sqrt(np.maximum(diagonal, floor).take(terms.starts[:-1], axis=-1) / n)
    return (spread if standardize else np.ones_like(spread)) * ~kept


def _entry_levels(gradient: Floats, n: int, units: Floats, usable: Mask, terms: Terms) -> Floats:
    """For each penalised term, the λ below which it would leave zero; 0 for the others."""
    squares = gradient**2
    if len(terms) < squares.shape[-1]:
        squares = np.add.reduceat(squares, terms.starts[:-1], axis=-1) / terms.widths
    free = usable.take(terms.starts[:-1], axis=-1) & (units > 0)
    levels: Floats = np.sqrt(squares) * np.divide(
        1, n * units, out=np.zeros_like(units), where=free
    )
    return levels


def _grid(top: Floats, n: int, p: int) -> Floats:
    return np.multiply.outer(top, (0.001 if p < n else 0.05) ** np.linspace(0, 1, GRID_SIZE))


def _fit(moments: Moments) -> Floats:
    coefs: Floats = np.linalg.solve(moments.corrected, moments.cross[..., None])[..., 0]
    return coefs


def _descend(moments: Moments, starts: Ints, units: Floats, start: Floats, lambdas: Floats) -> Path:
    """Run the kernel from the coefficients `start`."""
    p, shape, c = moments.p, moments.cross.shape[:-1], moments.corrected
    # Strong terms go first, which also makes the path independent of the order of the columns.
    squares = moments.cross**2 / moments.gram.diagonal(0, -2, -1)
    strength = np.add.reduceat(squares, starts[:-1], axis=-1)
    order = np.where(units > 0, -strength, -np.inf).argsort(axis=-1)
    gradient = moments.cross - (c @ start[..., None])[..., 0]

    def batch(array: Any) -> Any:
        return np.array(array if shape else array[None], order="C")

    state = Descent(*map(batch, (c, moments.floor, units, order, start, gradient)))
    room = np.empty(p, np.intp), np.empty((p, p)), np.empty((4, p)), np.zeros(p)
    shared = Shared(float(moments.n), starts, *room, np.empty(p, np.bool_))
    safe = not shape and positive_definite(c, moments.floor)
    coefs = np.zeros((len(state.beta), lambdas.shape[-1], p))
    reached, status = np.zeros((2, len(coefs)), dtype=np.intp)
    follow_paths(state, shared, batch(moments.total), safe, batch(lambdas), coefs, reached, status)
    coefs = coefs.reshape(*lambdas.shape, p)
    return Path(lambdas, coefs, units, reached.reshape(shape), status.reshape(shape))


def scad_path(
    moments: Moments,
    terms: Terms,
    kept: Mask,
    lambdas: Floats | None = None,
    *,
    standardize: bool = True,
) -> Path:
    """Follow the path down `lambdas`, or down the default grid, for as long as it has solutions."""
    n, diagonal = moments.n, moments.corrected.diagonal(0, -2, -1)
    units = _units(n, diagonal, moments.floor, terms, kept, standardize)
    start = np.zeros_like(moments.cross)
    start[..., terms.columns(kept)] = _fit(moments.cut(terms.columns(kept)))
    if lambdas is None:
        gradient = moments.cross - (moments.corrected @ start[..., None])[..., 0]
        levels = _entry_levels(gradient, n, units, diagonal > moments.floor, terms)
        lambdas = _grid(levels.max(axis=-1), n, moments.p)
    return _descend(moments, terms.starts, units, start, lambdas)


def wide_scad_path(
    wide: Wide, terms: Terms, kept: Mask, lambdas: Floats | None = None, *, standardize: bool = True
) -> Path:
    """The same path, solved on the terms nearest to entering and checked on all the others."""
    n, p, usable = wide.n, len(wide.cross), wide.diagonal > wide.floor
    units = _units(n, wide.diagonal, wide.floor, terms, kept, standardize)

    def entry_levels(coefs: Floats) -> Floats:
        return _entry_levels(wide.cross - wide.times(coefs), n, units, usable, terms)

    beta, columns = np.zeros(p), terms.columns(kept).nonzero()[0]
    beta[columns] = _fit(wide.cut(columns))
    levels = entry_levels(beta[None])[0]
    lambdas = _grid(levels.max(), n, p) if lambdas is None else lambdas
    slack = _entry_levels(
        TOLERANCE * np.sqrt(abs(wide.diagonal) * wide.total), n, units, usable, terms
    )
    coefs, reached, status, working = np.zeros((len(lambdas), p)), 0, SOLVED, kept
    while reached < len(lambdas):
        ahead = lambdas[reached : reached + _LOOK_AHEAD]
        waiting = (~working & (levels > 0.8 * ahead[-1])).nonzero()[0]
        working = working.copy()
        working[waiting[(-levels[waiting]).argsort()[: 32 + 2 * np.count_nonzero(working)]]] = True
        working[levels.argmax()] = True
        columns = terms.columns(working).nonzero()[0]
        if len(columns) > MOST_ACTIVE:
            status = TOO_WIDE
            break
        starts = np.append(0, terms.widths[working].cumsum())
        part = _descend(wide.cut(columns), starts, units[working], beta[columns], ahead)
        if not part.reached:
            status = int(part.status)
            break
        trial = np.zeros((part.reached, p))
        trial[:, columns] = part.coefs[: part.reached]
        tried = entry_levels(trial)
        missed = np.any((tried - slack > ahead[: len(trial), None]) & ~working, axis=1)
        good = int(np.append(missed, True).argmax())
        coefs[reached : reached + good], reached = trial[:good], reached + good
        # Go on from the first point that missed a term, or else from the last one.
        beta, levels = (
            trial[min(good, len(trial) - 1)],
            tried[good - (good == len(trial)) :].max(axis=0),
        )
        if good:
            working = kept | np.logical_or.reduceat(beta != 0, terms.starts[:-1])
    return Path(lambdas, coefs, units, np.asarray(reached), np.asarray(status))
