"""Ways to get coefficients from a sample, under one interface so that they can be compared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mlsme._types import Mask
from mlsme.criteria.definitions import AIC, BIC, FIC, UBERIC, Criterion
from mlsme.exceptions import MlsmeError, suggestion
from mlsme.moments.prediction import Predictor
from mlsme.moments.sample import Sample
from mlsme.procedures.averaging import average_sample
from mlsme.procedures.choice import Names, Request, choose, kept_terms
from mlsme.procedures.penalised import solve_path
from mlsme.search.listed import MOST_ENUMERATED

Method = Criterion | str

STANDARD: tuple[Method, ...] = (
    UBERIC(2),
    UBERIC("consistent"),
    UBERIC("sparse"),
    AIC(corrected=False),
    BIC(corrected=False),
    AIC(),
    BIC(),
    "scad-bic",
    "scad-gcv",
    FIC(),
)


def _selected(request: Request, sample: Sample) -> Predictor:
    return choose(sample, request).predictor()


def _scad(tuning: str, kept: Mask, sample: Sample) -> Predictor:
    return solve_path(sample, kept).best(tuning)[1]


def _full(kept: Mask, sample: Sample) -> Predictor:
    return Predictor.fitted(sample, np.ones_like(kept))


def _averaged(kept: Mask, sample: Sample) -> Predictor:
    return average_sample(sample, UBERIC(), kept)[0]


_NAMED: dict[str, tuple[str, Callable[[Mask, Sample], Predictor]]] = {
    "scad-bic": ("SCAD-BIC", partial(_scad, "bic")),
    "scad-gcv": ("SCAD-GCV", partial(_scad, "gcv")),
    "full": ("full model", _full),
    "average": ("average", _averaged),
}


@dataclass(frozen=True)
class Fitter:
    """A method with its arguments checked."""

    label: str
    fit: Callable[[Sample], Predictor]


def fitters(
    sample: Sample, methods: Method | Iterable[Method] | None, keep: Names, search: str
) -> list[Fitter]:
    """Check a user's methods. The standard list leaves out FIC where that has too many terms."""
    kept = kept_terms(sample.design.terms, keep)
    if methods is None:
        methods = (
            STANDARD
            if sample.has_full_model and (~kept).sum() <= MOST_ENUMERATED
            else STANDARD[:-1]
        )
    listed = (
        list(methods)
        if isinstance(methods, Iterable) and not isinstance(methods, str)
        else [methods]
    )
    if not listed:
        raise MlsmeError("Give at least one criterion.")
    found: list[Fitter] = []
    for method in listed:
        if not isinstance(method, str):
            request = Request.of(sample, method, sample.design.terms.label(kept), search)
            label, fit = request.criterion.label, partial(_selected, request)
        elif method in _NAMED:
            label, fit = _NAMED[method][0], partial(_NAMED[method][1], kept)
        else:
            raise MlsmeError(f"{method!r} is not a method. {suggestion(method, _NAMED)}")
        taken = any(other.label == label for other in found)
        found.append(Fitter(f"{label} #{len(found) + 1}" if taken else label, fit))
    return found
