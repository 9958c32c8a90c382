"""From a request for a selection to a ranking, by whichever search it names."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mlsme._types import Floats, Mask
from mlsme.criteria.definitions import FIC, UBERIC, Criterion, Penalised, Unstated
from mlsme.criteria.focused import Focus, focused_scores
from mlsme.criteria.noise import Noise, noise, pilot
from mlsme.design.new_rows import code_new
from mlsme.design.terms import Terms
from mlsme.exceptions import (
    DataError,
    InadmissibleError,
    LimitError,
    MlsmeError,
    check_count,
    quoted,
    suggestion,
)
from mlsme.moments.prediction import Predictor
from mlsme.moments.sample import Sample
from mlsme.moments.sandwich import covariance
from mlsme.procedures.penalised import solve_path
from mlsme.search.exact import check_searchable, exact_search
from mlsme.search.listed import Ranking, check_enumerable, distinct, every_subset, rank, scorer

MOST_RANKED = 2**20

Names = str | Iterable[str]


@dataclass(frozen=True, eq=False)
class Request:
    """The checked arguments of a selection. It holds for any sample of one design."""

    criterion: Criterion
    kept: Mask
    search: str
    candidates: Mask | None
    top: int
    budget: float

    @classmethod
    def of(
        cls,
        sample: Sample,
        criterion: Criterion,
        keep: Names = (),
        search: str = "exact",
        candidates: Iterable[Names] | None = None,
        top: int = 1,
        budget: float | None = None,
    ) -> "Request":
        terms = sample.design.terms
        check_criterion(criterion)
        check_count("top", top, 1)
        if search not in ("exact", "scad"):
            raise MlsmeError(f"search must be 'exact' or 'scad'; got {search!r}.")
        if search == "scad" and candidates is not None:
            raise MlsmeError('search="scad" makes its own candidates. Give one or the other.')
        kept = kept_terms(terms, keep)
        if isinstance(criterion, FIC):
            sample.check_size(sample.p)
        everything = search == "exact" and candidates is None
        if budget is not None:
            if not (isinstance(budget, Real) and budget > 0):
                raise MlsmeError(f"budget must be a number above 0; got {budget!r}.")
            if not everything or isinstance(criterion, FIC):
                raise MlsmeError("budget limits branch and bound, which this search does not use.")
        if everything:
            check_searchable(sample.n, sample.p, kept)
            if isinstance(criterion, FIC):
                check_enumerable(kept, "FIC")
            if top > MOST_RANKED and 2 ** int((~kept).sum()) > MOST_RANKED:
                raise LimitError(f"top may be at most {MOST_RANKED}; got {top}.")
        unstated = isinstance(criterion, UBERIC) and isinstance(criterion.penalty, Unstated)
        if unstated and sample.p >= sample.n:
            raise MlsmeError(
                f"With {sample.p} columns and {sample.n} rows, name the penalty: the default, 2, "
                'overfits here. UBERIC("sparse") suits most such problems.'
            )
        listed = None if candidates is None else _candidates(terms, kept, candidates)
        sample.check_size(int(np.max((kept if listed is None else listed) @ terms.widths)))
        return cls(criterion, kept, search, listed, int(top), float(budget or 1))


def check_criterion(criterion: object) -> None:
    if not isinstance(criterion, Penalised | FIC):
        raise MlsmeError(
            f"The criterion must be UBERIC(), AIC(), BIC() or FIC(), called; got {criterion!r}."
        )


def kept_terms(terms: Terms, keep: Names) -> Mask:
    """The kept terms, with the constant and the main effects of kept interactions."""
    return terms.closed(terms.mask(keep))


def _candidates(terms: Terms, kept: Mask, candidates: Iterable[Names]) -> Mask:
    lists = list(candidates) if np.iterable(candidates) else []
    if not lists or any(isinstance(names, str) for names in lists):
        raise MlsmeError(
            f'candidates must be a list of term lists, such as [["a"], ["a", "b"]]; '
            f"got {candidates!r}."
        )
    sets = np.array([terms.mask(names) | kept for names in lists])
    for given, closed in zip(sets, terms.closed(sets), strict=True):
        if not given.any():
            raise MlsmeError("A candidate is empty, and the model has no intercept. Remove it.")
        if (closed != given).any():
            raise MlsmeError(
                f"The candidate ({quoted(terms.label(given))}) has an interaction without "
                f"{quoted(terms.label(closed & ~given))}. Add the main effects."
            )
    return sets[distinct(sets)]


class Choice(NamedTuple):
    """A ranking, with the sample that it was made on: the naive one for a naive criterion."""

    sample: Sample
    ranking: Ranking
    noise: Noise

    def predictor(self) -> Predictor:
        return Predictor.fitted(self.sample, self.ranking.sets[0])


def choose(sample: Sample, request: Request) -> Choice:
    """Rank the admissible sets that a request asks about."""
    criterion, kept, terms = request.criterion, request.kept, sample.design.terms
    sample = sample if criterion.corrected else sample.naive
    listed = request.candidates
    if request.search == "scad":
        listed = kept[None] if kept.all() else solve_path(sample, kept).sets
        listed = listed[distinct(listed)]
        listed = listed[listed @ terms.widths < sample.n]

    if isinstance(criterion, FIC):
        focus, moments = _focus(sample, criterion.focus), sample.moments
        chunks = every_subset(terms, kept) if listed is None else [listed]
        variances = noise(moments)
        ranking = rank(
            chunks, lambda s: focused_scores(moments, focus, terms.columns(s)), request.top
        )
    elif listed is None:
        variances = noise(sample.moments)
        rule = criterion.rule(sample.n, sample.p, variances)
        ranking = exact_search(sample.moments, rule, terms, kept, request.top, request.budget)
    else:
        ranking, variances = _rank_listed(sample, criterion, listed, request.top)

    if not len(ranking.scores):
        refuse_all(sample, kept, listed)
    if request.search == "scad":
        ranking = ranking._replace(exact=False, gap=np.inf)
    return Choice(sample, ranking, variances)


def refuse_all(sample: Sample, kept: Mask, listed: Mask | None = None) -> None:
    """Say why no set was admissible."""
    terms = sample.design.terms
    if kept.any():
        sample.admissible(terms.columns(kept), what="The model of the kept terms alone")
    widest = np.ones_like(kept) if listed is None else listed.sum(axis=0) > 0
    noisy = [name for name in terms.label(widest) if name in sample.design.noisy]
    raise InadmissibleError(
        f"No candidate is admissible: the error declared for {quoted(noisy)} is as large as their "
        "variation. Check the declaration, or offer smaller candidates."
    )


def _rank_listed(
    sample: Sample, criterion: Penalised, listed: Mask, top: int
) -> tuple[Ranking, Noise]:
    terms = sample.design.terms
    variances = noise(sample.moments) if sample.has_full_model else None
    columns = terms.columns(listed)
    used = np.flatnonzero(columns.any(axis=0))
    # With the commonest columns first, nested sets share most of their work.
    order = (-columns[:, used].sum(axis=0)).argsort(kind="stable")
    moments = sample.moments_of(used).cut(order)
    if variances is None:
        variances = noise(moments, pilot(moments, columns[:, used[order]], sample.p))
    rule = criterion.rule(sample.n, sample.p, variances)
    score = scorer(moments, rule, lambda sets: terms.columns(sets)[:, used[order]])
    return rank([listed], score, top), variances


def _focus(sample: Sample, focus: Any) -> Focus:
    sample.admissible(np.ones(sample.p, dtype=np.bool_), what="FIC needs the full model, which")
    fitted = Predictor.fitted(sample, np.ones(len(sample.design.terms), dtype=np.bool_))
    if focus is None:
        return Focus(fitted.coefs, covariance(fitted), sample.moments.gram)
    gradients = _gradients(sample, focus)
    return Focus(fitted.coefs, covariance(fitted), gradients.T @ gradients)


def _gradients(sample: Sample, focus: Any) -> Floats:
    """A row for each focus, in working coordinates."""
    design = sample.design
    if isinstance(focus, str):
        if focus not in design.columns:
            raise MlsmeError(
                f"The focus {focus!r} is not a coefficient. {suggestion(focus, design.columns)}"
            )
        return sample.coordinates.linear(np.eye(sample.p))[None, :, design.columns.index(focus)]
    exog: Floats
    if isinstance(focus, dict | pd.Series | pd.DataFrame):
        exog = code_new(design, focus, np.ones(len(design.terms), np.bool_), "true").exog
    else:
        exog = np.array(focus, ndmin=2)
    if exog.dtype.kind not in "fiu" or exog.shape[1:] != (sample.p,):
        raise MlsmeError(
            "The focus must be one coefficient's name, covariate values by name, or a number for "
            f"each of {quoted(design.columns)}; got {focus!r}."
        )
    if not (len(exog) and np.isfinite(exog).all()):
        raise DataError("The focus has missing values. Give a value for every covariate.")
    # Values of the design's columns may put any number, such as 0, in the constant's place.
    return exog @ sample.coordinates.linear(np.eye(sample.p)).T
