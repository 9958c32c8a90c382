"""The depth-first walk of branch and bound, as a kernel that can pause and resume."""

from typing import NamedTuple

from mlsme._jit import kernel, step
from mlsme._types import Floats, Ints, Mask
from mlsme.criteria.scores import score
from mlsme.moments.subsets import R, Stack, push
from mlsme.search.bounds import fit_ceiling, linearise, relax
from mlsme.search.node import (
    BOUND,
    BRANCH,
    FITTED_AT,
    FREE,
    HELD,
    IN,
    LOOSE,
    OUT,
    RELAXED,
    SCHUR,
    SIDE,
    Node,
    Problem,
    copy_node,
    invert,
    settle,
)

# The dominating diagonal is found again once the free columns shrink to this share.
_REFIT = 0.75


class Best(NamedTuple):
    """The best sets so far: `heap` orders their slots with the worst first."""

    scores: Floats
    sets: Mask
    heap: Ints


@step
def _offer(best: Best, value: float, status: Ints) -> None:
    scores, sets, heap = best
    slot = heap[0]
    if not value < scores[slot]:
        return
    scores[slot] = value
    for t in range(len(status)):
        sets[slot, t] = status[t] == IN
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and scores[heap[child + 1]] > scores[heap[child]]:
            child += 1
        if scores[heap[child]] <= value:
            break
        heap[at], at = heap[child], child
    heap[at] = slot


@step
def _apply(problem: Problem, stack: Stack, node: Node, forced: Ints, best: Best) -> bool:
    """Settle the forced terms and score the new set; False if no subset can comply."""
    status, counts, terms = node.status, node.counts, len(forced)
    for t in range(terms if len(problem.needs) else 0):
        if status[t] == FREE and forced[t] != FREE:
            for other in range(terms):
                bound = problem.needs[t, other] if forced[t] == IN else problem.needs[other, t]
                if bound and status[other] == FREE:
                    if forced[other] != FREE and forced[other] != forced[t]:
                        return False
                    forced[other] = forced[t]
    held = counts[HELD]
    for position in range(counts[LOOSE] - 1, -1, -1):
        j = node.columns[position]
        side = forced[problem.owner[j]]
        if side == FREE:
            continue
        if side == IN:
            c, d, b = problem.corrected, problem.error, problem.cross
            if not push(stack, c, d, b, problem.floor, problem.noisy, counts[HELD], j):
                return False
            counts[HELD] += 1
        status[problem.owner[j]] = side
        settle(node, position, side)
    if counts[HELD] > held:
        stats = stack.stats[counts[HELD]]
        _offer(best, score(problem.form, problem.weight, problem.n, problem.total, stats), status)
    return True


@step
def _branch_unbounded(problem: Problem, node: Node, forced: Ints) -> None:
    """Where A is inadmissible, branch on the column most to blame, and drop the hopeless."""
    most = -1.0
    for i in range(node.counts[LOOSE]):
        j = node.columns[i]
        if node.matrices[SCHUR, i, i] <= problem.floor[j]:
            forced[problem.owner[j]] = OUT
        if problem.fragility[j] > most:
            most = problem.fragility[j]
            node.counts[BRANCH] = problem.owner[j]
    node.counts[SIDE] = IN  # Leave it out first, to reach a bound soon.


@step
def _branch(node: Node, owner: Ints) -> None:
    """Branch on the column that matters most to the relaxation, and take it in first."""
    most = -1.0
    for i in range(node.counts[LOOSE]):
        merit = node.vectors[RELAXED, i] ** 2 * node.matrices[SCHUR, i, i]
        if merit > most:
            most = merit
            node.counts[BRANCH] = owner[node.columns[i]]
    node.counts[SIDE] = OUT


@step
def _at(path: Node, depth: int) -> Node:
    status, columns, matrices, vectors, counts, values = path
    return Node(
        status[depth], columns[depth], matrices[depth], vectors[depth], counts[depth], values[depth]
    )


@kernel
def walk(
    problem: Problem,
    stack: Stack,
    path: Node,
    best: Best,
    forced: Ints,
    scratch: Floats,
    square: Floats,
    depth: int,
    ceiling: float,
    allowance: float,
) -> tuple[int, float]:
    """Search until `allowance` is spent; return the depth, or -1 at the end, and the work done.

    `forced` holds the decisions to apply to the node at `depth`. No score above `ceiling` is
    of interest. Work is counted from the sizes of the nodes, so it does not depend on a clock.
    """
    work = 0.0
    while depth >= 0 and work < allowance:
        node = _at(path, depth)
        counts, before = node.counts, node.counts[LOOSE]
        alive = _apply(problem, stack, node, forced, best)
        k, m = counts[HELD], counts[LOOSE]
        work += 400 + 10 * len(forced) + (before - m + 1) * (before * before + k * k)
        for t in range(len(forced)):
            forced[t] = FREE

        if alive and m > 0:
            residual, cutoff = stack.stats[k, R], min(ceiling, best.scores[best.heap[0]])
            if counts[FITTED_AT] == 0 or m <= _REFIT * counts[FITTED_AT]:
                work += m * m * (m + 10)
                if counts[FITTED_AT] or invert(node, problem.floor, residual):
                    fit_ceiling(node, scratch, square)
            if counts[FITTED_AT]:
                base, slope = linearise(problem, stack, node, scratch, cutoff)
                limit = (cutoff - base) / slope
                bound, sweeps = relax(node, problem.owner, scratch, residual, limit, forced)
                node.values[BOUND] = max(node.values[BOUND], base + slope * bound)
                work += (sweeps + 2) * m * (m + 40)
                alive = bound < limit
                _branch(node, problem.owner)
            else:
                _branch_unbounded(problem, node, forced)

        if not alive or m == 0:
            depth -= 1
            for t in range(len(forced)):
                forced[t] = FREE
            if depth >= 0:
                forced[path.counts[depth, BRANCH]] = path.counts[depth, SIDE]
            continue
        undecided = True
        for t in range(len(forced)):
            undecided &= forced[t] == FREE
        if undecided:
            depth += 1
            copy_node(node, _at(path, depth))
            forced[counts[BRANCH]] = IN + OUT - counts[SIDE]
    return depth, work
