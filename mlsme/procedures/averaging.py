"""The model average of a sample."""

import numpy as np

from mlsme._types import Mask
from mlsme.criteria.definitions import Criterion, Penalised
from mlsme.criteria.noise import noise
from mlsme.exceptions import MlsmeError
from mlsme.moments.prediction import Predictor
from mlsme.moments.sample import Sample
from mlsme.procedures.choice import check_criterion, refuse_all
from mlsme.search.averaging import Averaged, average
from mlsme.search.exact import check_searchable
from mlsme.search.listed import check_enumerable


def average_sample(sample: Sample, criterion: Criterion, kept: Mask) -> tuple[Predictor, Averaged]:
    """Average over every admissible set that holds the kept terms."""
    check_criterion(criterion)
    if not isinstance(criterion, Penalised):
        raise MlsmeError("Averaging takes UBERIC, AIC or BIC; FIC has no scale for weights.")
    check_enumerable(kept, "Averaging")
    check_searchable(sample.n, sample.p, kept)
    sample = sample if criterion.corrected else sample.naive
    variances = noise(sample.moments)
    rule = criterion.rule(sample.n, sample.p, variances)
    averaged = average(sample.moments, rule, np.asarray(variances.s2), sample.design.terms, kept)
    if not averaged.admissible:
        refuse_all(sample, kept)
    return Predictor(sample, np.ones_like(kept), averaged.coefs), averaged
