"""Coordinate descent for SCAD-penalised corrected least squares.

It minimises ½β'Cβ − b'β + n Σₜ p(uₜ‖βₜ‖; λ√gₜ) over terms t of gₜ columns, where p is the SCAD
penalty and uₜ the term's unit. The columns of one term are orthogonal and of equal length.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import numpy as np

from mlsme._jit import index, kernel, step
from mlsme._types import Floats, Ints, Mask
from mlsme.moments.subsets import combine, extend_basis

A = 3.7

SOLVED, INADMISSIBLE, STALLED, TOO_WIDE = range(4)

# A point is a solution when no term's subgradient exceeds this share of √(Cⱼⱼ Y'Y).
TOLERANCE = 1e-8
_MOST_SWEEPS = 20_000


class Descent(NamedTuple):
    """One problem or, with a leading axis, a batch."""

    corrected: Floats  # (p, p)
    floor: Floats  # (p,)
    units: Floats  # (terms,); zero for a term that is not penalised
    order: Ints  # (terms,), the order of a sweep
    beta: Floats  # (p,)
    gradient: Floats  # (p,), which is b − Cβ


class Shared(NamedTuple):
    """What the problems of a batch have in common, and room to work."""

    n: float
    starts: Ints
    columns: Ints
    basis: Floats
    work: Floats  # (4, p)
    moves: Floats  # (p,)
    stacked: Mask  # (p,)


def scad_slope(size: Floats, lam: Floats) -> Floats:
    """The derivative of the SCAD penalty."""
    slope: Floats = np.minimum(lam, np.maximum(A * lam - size, 0.0) / (A - 1))
    return slope


_slope = step(cast(Callable[[float, float], float], scad_slope))


@step
def _penalty(size: float, lam: float) -> float:
    size = min(size, A * lam)
    return lam * size - max(size - lam, 0.0) ** 2 / (2 * (A - 1))


@step
def _threshold(z: float, curvature: float, lam: float, size: float) -> float:
    """The minimum of curvature·t²/2 − zt + p(t) that is reached from t = size."""
    beyond = z > lam * (1 + curvature)
    if z >= A * lam * curvature and (beyond or size >= A * lam):
        return z / curvature
    if beyond:
        return (z - A * lam / (A - 1)) / (curvature - 1 / (A - 1))
    return max(z - lam, 0.0) / curvature


@step
def _norm(values: Floats, moves: Floats, length: float, start: int, stop: int) -> float:
    total = 0.0
    for j in range(start, stop):
        total += (values[j] + length * moves[j]) ** 2
    return float(np.sqrt(total))


@step
def _move(one: Descent, j: int, change: float) -> None:
    one.beta[j] += change
    row, gradient = one.corrected[j], one.gradient
    for h in range(len(gradient)):
        gradient[h] -= change * row[h]


@step
def _sweep(one: Descent, shared: Shared, lam: float, tolerance: float) -> int:
    """Update each term that is not optimal; return their number."""
    beta, gradient, n, updated = one.beta, one.gradient, shared.n, 0
    for t in one.order:
        start, stop = shared.starts[t], shared.starts[t + 1]
        c, unit = one.corrected[start, start], one.units[t]
        if c <= one.floor[start]:  # Inadmissible on its own.
            continue
        size = pull = along = 0.0
        for j in range(start, stop):
            size += beta[j] * beta[j]
            pull += gradient[j] * gradient[j]
        level = lam * np.sqrt(stop - start) if unit > 0 else 0.0
        if size == 0:
            excess = np.sqrt(pull) - n * unit * level
        else:
            size = np.sqrt(size)
            force = n * unit * _slope(unit * size, level) / size
            for j in range(start, stop):
                along += (gradient[j] - force * beta[j]) ** 2
            excess = np.sqrt(along)
        if excess <= tolerance * np.sqrt(c):
            continue
        z = _norm(gradient, beta, c, start, stop)
        new = z / c
        if unit > 0:
            new = _threshold(z / (n * unit), c / (n * unit * unit), level, unit * size) / unit
        for j in range(start, stop):
            shared.moves[j] = (gradient[j] + c * beta[j]) * new / z if new > 0 else 0.0
        for j in range(start, stop):
            _move(one, j, shared.moves[j] - beta[j])
        updated += 1
    return updated


@step
def _factorise(one: Descent, shared: Shared, held: int) -> tuple[int, bool]:
    """Bring the basis of `held` columns up to the active set, and say if that is admissible."""
    k = index(0)
    while k < held and one.beta[shared.columns[k]] != 0:
        k += 1
    for j in range(len(one.beta)):
        shared.stacked[j] = False
    for i in range(k):
        shared.stacked[shared.columns[i]] = True
    for t in one.order:
        for j in range(shared.starts[t], shared.starts[t + 1]):
            if one.beta[j] != 0 and not shared.stacked[j]:
                row = one.corrected[j]
                if not extend_basis(
                    shared.basis, shared.columns, shared.work, row, one.floor[j], k, j
                ):
                    return k, False
                k += 1
    return k, True


@step
def _leap(one: Descent, shared: Shared, lam: float, k: int) -> None:
    """A Newton step on the active set with the penalty linearised, if it lowers the objective.

    Coordinate descent alone crawls when the set is nearly collinear or nearly inadmissible.
    """
    n, beta, moves, work, starts = shared.n, one.beta, shared.moves, shared.work, shared.starts
    for t in range(len(one.units)):
        size, unit = _norm(beta, beta, 0.0, starts[t], starts[t + 1]), one.units[t]
        force = 0.0
        if size * unit > 0:
            force = n * unit * _slope(unit * size, lam * np.sqrt(starts[t + 1] - starts[t])) / size
        for j in range(starts[t], starts[t + 1]):
            moves[j] = one.gradient[j] - force * beta[j] if beta[j] != 0 else 0.0
    curvature = descent = 0.0
    for i in range(k):
        along = 0.0
        for h in range(i + 1):
            along += shared.basis[i, h] * moves[shared.columns[h]]
        work[2, i] = along
        curvature += along * along
    combine(shared.basis, work[2], k, work[3])
    for i in range(k):
        moves[shared.columns[i]] = work[3, i]
        descent += work[3, i] * one.gradient[shared.columns[i]]
    length = 1.0
    while length > 1e-6:
        change = length * (length * curvature / 2 - descent)
        for t in range(len(one.units)):
            start, stop, unit = starts[t], starts[t + 1], one.units[t]
            before = unit * _norm(beta, moves, 0.0, start, stop)
            if before > 0:
                after, level = (
                    unit * _norm(beta, moves, length, start, stop),
                    lam * np.sqrt(stop - start),
                )
                change += n * (_penalty(after, level) - _penalty(before, level))
        if change < 0:
            for i in range(k):
                _move(one, shared.columns[i], length * work[3, i])
            return
        length /= 2


@step
def _solve(
    one: Descent, shared: Shared, lam: float, total: float, safe: bool, held: int
) -> tuple[int, int]:
    """Minimise at one λ from the current β; return the status and the size of the basis."""
    waited, was_admissible = 0, True
    for _ in range(_MOST_SWEEPS):
        updated = _sweep(one, shared, lam, TOLERANCE * np.sqrt(total))
        waited += 1
        if updated == 0 and safe:
            return SOLVED, held
        if updated == 0 or waited > 8 + updated // 4:
            held, admissible = _factorise(one, shared, held)
            if admissible and updated == 0:
                return SOLVED, held
            if admissible:
                _leap(one, shared, lam, held)
            elif updated == 0 or not was_admissible:  # Once may be a passing state.
                return INADMISSIBLE, held
            waited, was_admissible = 0, admissible
    return STALLED, held


@kernel
def follow_paths(
    batch: Descent,
    shared: Shared,
    totals: Floats,
    safe: bool,
    lambdas: Floats,
    coefs: Floats,
    reached: Ints,
    status: Ints,
) -> None:
    """Solve each problem at its falling `lambdas`. `safe` says that every set is admissible."""
    corrected, floor, units, order, beta, gradient = batch
    for s in range(len(totals)):
        one = Descent(corrected[s], floor[s], units[s], order[s], beta[s], gradient[s])
        held = index(0)
        for at in range(lambdas.shape[1]):
            status[s], held = _solve(one, shared, lambdas[s, at], totals[s], safe, held)
            if status[s] != SOLVED:
                break
            reached[s] = at + 1
            for j in range(len(one.beta)):
                coefs[s, at, j] = one.beta[j]
