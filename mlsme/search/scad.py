"""The SCAD path: its grid, the rows of C that it needs, and the choice of λ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlsme._types import Floats, Ints, Mask
from mlsme.criteria.scores import PERFECT_FIT
from mlsme.design.terms import Terms
from mlsme.moments.moments import PIVOT_FLOOR, Moments, inverse, positive_definite
from mlsme.search.descent import NEEDS_ROWS, Descent, Shared, follow_paths, scad_slope

GRID_SIZE = 50
MOST_ACTIVE = 2000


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
    squares: Floats  # The diagonal of M,
    diagonal: Floats  # and of C.
    cross: Floats
    total: Floats
    rows: Callable[[Ints], Floats]  # The rows of C for columns in rising order.


def _as_wide(moments: Moments) -> Wide:
    squares, diagonal = (a.diagonal(0, -2, -1) for a in (moments.gram, moments.corrected))
    return Wide(
        moments.n, squares, diagonal, moments.cross, moments.total, lambda _: moments.corrected
    )


def _start(problem: Wide, terms: Terms, kept: Mask, standardize: bool) -> Descent:
    p, first = problem.cross.shape[-1], terms.starts[:-1]
    diagonal, cross = (
        np.array(a, order="C").reshape(-1, p) for a in (problem.diagonal, problem.cross)
    )
    floor = np.ascontiguousarray(PIVOT_FLOOR * problem.squares).reshape(-1, p)
    spread = np.sqrt(np.maximum(diagonal, floor).take(first, axis=1) / problem.n)
    units = (spread if standardize else np.ones_like(spread)) * ~kept
    # Strong terms go first, which also makes the path independent of the order of the columns.
    strength = np.add.reduceat(cross**2, first, axis=1) / (spread**2 * terms.widths)
    order = np.where(kept, -np.inf, -strength).argsort(axis=1)
    return Descent(np.empty((len(cross), 0, p)), diagonal, floor, units, order, 0 * cross, cross)


def _next_columns(state: Descent, slots: Ints, terms: Terms) -> Ints:
    """The columns without a row of C that are nearest to entering: as many again as have one."""
    first, units = terms.starts[:-1], state.units[0]
    pull = np.add.reduceat(state.gradient[0] ** 2, first) / terms.widths
    nearness = np.divide(pull, units**2, out=np.full(len(units), np.inf), where=units > 0)
    nearness[(state.diagonal <= state.floor)[0, first]] = 0
    waiting = (slots[first] < 0).nonzero()[0]
    chosen = np.zeros(len(terms), dtype=np.bool_)
    chosen[waiting[(-nearness[waiting]).argsort()[: max(16, state.rows.shape[1])]]] = True
    return terms.columns(chosen).nonzero()[0]


def scad_path(
    moments: Moments | Wide,
    terms: Terms,
    kept: Mask,
    lambdas: Floats | None = None,
    *,
    standardize: bool = True,
) -> Path:
    """Follow the path down `lambdas`, or down the default grid, for as long as it has solutions."""
    problem = moments if isinstance(moments, Wide) else _as_wide(moments)
    n, p, shape = problem.n, problem.cross.shape[-1], problem.cross.shape[:-1]
    state = _start(problem, terms, kept, standardize)
    count, relative = len(state.beta), lambdas is None
    if lambdas is None:
        lambdas = (0.001 if p < n else 0.05) ** np.linspace(0, 1, GRID_SIZE)
    lambdas = np.tile(lambdas, (count, 1))
    coefs = np.zeros((*lambdas.shape, p))
    reached, status = np.full(count, -1), np.full(count, NEEDS_ROWS)
    slots, totals = np.full(p, -1), np.array(problem.total, ndmin=1)
    whole = isinstance(moments, Moments)
    safe = (
        isinstance(moments, Moments)
        and not shape
        and positive_definite(moments.corrected, moments.floor)
    )

    while status[0] == NEEDS_ROWS and state.rows.shape[1] <= MOST_ACTIVE:
        new = np.arange(p) if whole else _next_columns(state, slots, terms)
        slots[new] = state.rows.shape[1] + np.arange(len(new))
        rows = np.concatenate([state.rows, problem.rows(new).reshape(count, -1, p)], axis=1)
        state, held = state._replace(rows=np.ascontiguousarray(rows)), rows.shape[1]
        room = np.empty(held, np.intp), np.empty((held, held)), np.empty((4, held)), np.zeros(p)
        shared = Shared(float(n), terms.starts, slots, *room, np.empty(p, np.bool_))
        follow_paths(state, shared, totals, safe, relative, lambdas, coefs, reached, status)
    parts = lambdas, coefs, state.units, np.maximum(reached, 0), status
    return Path(*(part.reshape((*shape, *part.shape[1:])) for part in parts))


def ridge(path: Path, terms: Terms) -> Floats:
    """P = p'(|β|)/|β| in the columns' own units, of shape (..., λ, p); zero where β is."""
    units = path.units[..., None, :]
    sizes = units * np.sqrt(np.add.reduceat(path.coefs**2, terms.starts[:-1], axis=-1))
    slopes = scad_slope(sizes, path.lambdas[..., None] * np.sqrt(terms.widths))
    ratio = np.divide(slopes * units**2, sizes, out=np.zeros_like(sizes), where=sizes > 0)
    return ratio.repeat(terms.widths, axis=-1)


def tuning_scores(
    moments: Moments, coefs: Floats, ridges: Floats, active: Mask
) -> dict[str, Floats]:
    """SCAD-BIC and SCAD-GCV of points of shape (..., λ, p).

    Both use the plain residual sum of squares, and e = tr{(C + nP)⁻¹C} on the active columns.
    """
    n, p = moments.n, moments.p
    fitted = (coefs @ moments.gram - 2 * moments.cross[..., None, :]) * coefs
    total = moments.total[..., None]
    rss = np.maximum(total + fitted.sum(axis=-1), PERFECT_FIT * total)
    system = moments.corrected[..., None, :, :] * (active[..., None] & active[..., None, :])
    system[..., range(p), range(p)] += n * ridges + ~active
    size = active.sum(axis=-1) - (n * ridges * inverse(system).diagonal(0, -2, -1)).sum(axis=-1)
    room = np.maximum(1 - size / n, 1e-12)
    return {"bic": np.log(rss / n) + size * np.log(n) / n, "gcv": rss / (n * room**2)}
