"""Exact search: set up branch and bound, run it in slices, and stop at the budget."""

import numpy as np

from mlsme._progress import progress
from mlsme._types import Floats, Mask
from mlsme.criteria.scores import Rule
from mlsme.design.terms import Terms
from mlsme.exceptions import LimitError
from mlsme.moments.moments import Moments, inverse
from mlsme.moments.subsets import Stack
from mlsme.search.bounds import SCRATCH_ROWS
from mlsme.search.listed import Ranking, Scorer, best_of, distinct, every_subset, rank, scorer
from mlsme.search.node import BOUND, BRANCH, CROSS, FREE, IN, LOOSE, SCHUR, SIDE, Node, Problem
from mlsme.search.tree import Best, walk

MOST_FREE_TERMS = 100
MOST_COLUMNS = 500

# Work is counted in the kernel's own units. A budget of 1 is about a minute.
_WORK_PER_BUDGET = 2e11
# Control returns to Python, which can then see Ctrl-C, after this much work.
_SLICE = 1e8


def check_searchable(n: int, p: int, kept: Mask) -> None:
    remedy = 'Use select(search="scad"), list the candidates, or keep more terms.'
    free = len(kept) - np.count_nonzero(kept)
    if p >= n:
        raise LimitError(
            f"Exact search needs more rows than columns; got {n} rows and {p} columns. "
            'Use select(UBERIC("sparse"), search="scad").'
        )
    if free > MOST_FREE_TERMS:
        raise LimitError(
            f"Exact search takes at most {MOST_FREE_TERMS} free terms; got {free}. {remedy}"
        )
    if p > MOST_COLUMNS:
        raise LimitError(
            f"Exact search takes at most {MOST_COLUMNS} columns; got {p}. Merge levels, or use "
            'select(search="scad").'
        )


def _own_error(error: Floats) -> Floats:
    """A diagonal e with D ⪰ diag(e) ⪰ 0."""
    variances = error.diagonal().copy()
    if np.count_nonzero(error) > np.count_nonzero(variances):
        linked = np.count_nonzero(error, axis=0) > 1
        sd = np.sqrt(variances[linked])
        least = np.linalg.eigvalsh(error[linked][:, linked] / np.outer(sd, sd))[0]
        variances[linked] *= max(least, 0)
    return variances


def _problem(moments: Moments, rule: Rule, terms: Terms) -> Problem:
    needs = np.zeros((len(terms), len(terms)) if terms.parents else (0, 0), dtype=np.bool_)
    for term, parents in terms.parents.items():
        needs[term, parents] = True
    # The share of a column's variation, given all the others, that is error.
    fragility = inverse(moments.gram).diagonal() * (moments.error.diagonal() + moments.floor)
    return Problem(
        np.ascontiguousarray(moments.corrected),
        np.ascontiguousarray(moments.error),
        moments.cross,
        moments.floor,
        _own_error(moments.error),
        fragility,
        terms.owner,
        needs,
        bool(moments.error.any()),
        rule.form,
        float(rule.weight),
        float(moments.n),
        float(moments.total),
    )


class _Search:
    """The arrays of one search, and how far it has come."""

    def __init__(self, problem: Problem, kept: Mask, top: int) -> None:
        p, terms = len(problem.cross), len(kept)
        levels = terms - int(np.count_nonzero(kept)) + 1
        self.problem, self.depth, self.ceiling = problem, 0, np.inf
        self.stack = Stack.empty(p, problem.total)
        self.path = path = Node.empty(levels, terms, p)
        path.status[0], path.columns[0], path.counts[0, LOOSE] = FREE, np.arange(p), p
        path.matrices[0, SCHUR], path.vectors[0, CROSS] = problem.corrected, problem.cross
        path.values[0, BOUND] = -np.inf
        self.best = Best(np.full(top, np.inf), np.zeros((top, terms), np.bool_), np.arange(top))
        self.forced = np.where(kept, IN, FREE)
        self.scratch, self.square = np.zeros((SCRATCH_ROWS, p)), np.empty((p, p))

    def _walk(self, path: Node, depth: int, allowance: float) -> tuple[int, float]:
        state = self.problem, self.stack, path, self.best, self.forced, self.scratch, self.square
        return walk(*state, depth, self.ceiling, allowance)

    def advance(self, allowance: float) -> float:
        self.depth, work = self._walk(self.path, self.depth, allowance)
        return work

    def least_open_score(self) -> float:
        """Give up, and bound what is left by a short search of each branch not yet taken."""
        least = np.inf
        for level in range(self.depth, -1, -1):
            if level < self.depth:
                self.forced[:] = FREE
                self.forced[self.path.counts[level, BRANCH]] = self.path.counts[level, SIDE]
            if self._walk(Node(*(array[level:] for array in self.path)), 0, 1e4)[0] >= 0:  # type: ignore[arg-type]
                least = min(least, float(self.path.values[level, BOUND]))
        return least


def _climb(start: Mask, score: Scorer, terms: Terms, kept: Mask, top: int) -> Ranking:
    """The best sets near a local optimum, reached by adding, dropping and swapping terms."""
    free = np.eye(len(kept), dtype=np.bool_)[~kept]
    current, value = start, np.inf
    while True:
        inside = (free & current).any(axis=1)
        swaps = (free[inside][:, None] | free[~inside]).reshape(-1, len(kept))
        near = terms.closed(current ^ np.vstack([np.zeros_like(kept), free, swaps]))
        found = rank([near[distinct(near)]], score, top)
        if not len(found.scores) or found.scores[0] >= value:
            return found
        current, value = found.sets[0], found.scores[0]


def _merged(rankings: list[Ranking], top: int) -> Ranking:
    sets = np.concatenate([ranking.sets for ranking in rankings])
    scores, once = np.concatenate([ranking.scores for ranking in rankings]), distinct(sets)
    return best_of(sets[once], scores[once], top)


def exact_search(
    moments: Moments, rule: Rule, terms: Terms, kept: Mask, top: int, budget: float = 1.0
) -> Ranking:
    """The best `top` admissible sets, proved so unless the budget runs out first."""
    subsets = 2 ** (len(kept) - int(np.count_nonzero(kept)))
    if 1024 <= subsets <= 16 * top:  # Bounds could rule out too little to pay for themselves.
        return rank(every_subset(terms, kept), scorer(moments, rule, terms.columns), top)
    search = _Search(_problem(moments, rule, terms), kept, min(top, subsets))
    allowed = budget * _WORK_PER_BUDGET
    spent = search.advance(min(_SLICE, allowed))
    found = best_of(search.best.sets, search.best.scores, top)
    if search.depth < 0:
        return found

    # A long search: better incumbents prune more, and are the answer if the budget runs out.
    score = scorer(moments, rule, terms.columns)
    found = _merged([_climb(s, score, terms, kept, top) for s in [kept, *found.sets[:1]]], top)
    if len(found.scores) == top:
        search.ceiling = float(found.scores[-1])
    with progress(allowed, "Search budget") as bar:
        while search.depth >= 0 and spent < allowed:
            work = search.advance(min(_SLICE, allowed - spent))
            bar.update(min(work, allowed - spent))
            spent += work
    least = search.least_open_score()
    found = _merged([found, best_of(search.best.sets, search.best.scores, top)], top)
    if least == np.inf or not len(found.scores):
        return found
    return found._replace(exact=False, gap=max(float(found.scores[0]) - least, 0.0))
