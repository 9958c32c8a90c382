"""Scoring lists of subsets: the user's candidates, a SCAD shortlist, or every one."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from mlsme._types import Floats, Ints, Mask
from mlsme.criteria.scores import Rule, score_all
from mlsme.design.terms import Terms
from mlsme.exceptions import LimitError
from mlsme.moments.moments import Moments
from mlsme.moments.subsets import fit_subsets

MOST_ENUMERATED = 20

Scorer = Callable[[Mask], Floats]


class Ranking(NamedTuple):
    """Admissible sets of terms, best first.

    No set that the search was asked about scores more than `gap` below the first.
    """

    sets: Mask
    scores: Floats
    exact: bool = True
    gap: float = 0.0


def scorer(moments: Moments, rule: Rule, columns: Callable[[Mask], Mask]) -> Scorer:
    """A function that scores masks over terms, which `columns` turns into masks over columns."""

    def scores(sets: Mask) -> Floats:
        stats = fit_subsets(moments, columns(sets), coefs=False).stats
        return score_all(rule, moments.n, moments.total, stats)

    return scores


def check_enumerable(kept: Mask, what: str) -> None:
    if (~kept).sum() > MOST_ENUMERATED:
        raise LimitError(
            f"{what} visits every subset, and takes at most {MOST_ENUMERATED} free terms; got "
            f'{(~kept).sum()}. Keep more terms, or shorten the list with select(search="scad").'
        )


def every_subset(terms: Terms, kept: Mask) -> Iterator[Mask]:
    """All sets that hold the kept terms and respect the hierarchy, in chunks, in binary order."""
    free = (~kept).nonzero()[0]
    low = min(len(free), max(6, int(np.log2(2**19 / terms.starts[-1]))))
    sets = np.tile(kept, (2**low, 1))
    sets[:, free[len(free) - low :]] = _bits(np.arange(2**low), low)
    for high in range(2 ** (len(free) - low)):
        sets[:, free[: len(free) - low]] = _bits(np.array([high]), len(free) - low)
        chunk = sets[(terms.closed(sets) == sets).all(axis=1)] if terms.parents else sets.copy()
        if len(chunk):
            yield chunk


def _bits(numbers: Ints, width: int) -> Mask:
    return (numbers[:, None] >> np.arange(width)[::-1] & 1).astype(np.bool_)


def distinct(sets: Mask) -> Ints:
    """The position of the first of each distinct row, in binary order."""
    packed = np.ascontiguousarray(np.packbits(sets, axis=1))
    return np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True)[1]


def best_of(sets: Mask, scores: Floats, top: int) -> Ranking:
    order = scores.argsort(kind="stable")[:top]
    order = order[scores[order] < np.inf]
    return Ranking(sets[order], scores[order])


def rank(chunks: Iterable[Mask], score: Scorer, top: int) -> Ranking:
    """The best `top` of all the chunks."""
    sets, scores = [], []
    for chunk in chunks:
        values = score(chunk)
        best = values.argpartition(top)[:top] if top < len(values) else slice(None)
        sets.append(chunk[best])
        scores.append(values[best])
    return best_of(np.concatenate(sets), np.concatenate(scores), top)
