"""Several criteria side by side: what each chooses, and how well that predicts."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from mlsme._parallel import run, seeds
from mlsme._types import Floats, Ints
from mlsme.exceptions import InadmissibleError, MlsmeError, check_count
from mlsme.model import CorrectedLS, sample_of
from mlsme.moments.prediction import Predictor
from mlsme.moments.sample import Sample
from mlsme.procedures.choice import Names
from mlsme.procedures.methods import Fitter, Method, fitters


def _fit_each(sample: Sample, methods: Sequence[Fitter]) -> list[Predictor | None]:
    """None for a method that finds nothing admissible, unless that is so of them all."""
    found: list[Predictor | None] = []
    for method in methods:
        try:
            found.append(method.fit(sample))
        except InadmissibleError:
            if method is methods[-1] and not any(found):
                raise
            found.append(None)
    return found


def compare(
    model: CorrectedLS,
    criteria: Method | Iterable[Method] | None = None,
    *,
    keep: Names = (),
    search: Literal["exact", "scad"] = "exact",
) -> pd.DataFrame:
    """Tabulate the terms that each criterion chooses.

    Parameters
    ----------
    model : CorrectedLS
    criteria : list, optional
        Criteria, and the names ``"scad-bic"`` and ``"scad-gcv"``. By default UBERIC at its three
        penalties, AIC and BIC naive and corrected, both SCADs and, within its limits, FIC.
    keep, search
        As in `CorrectedLS.select`.

    Returns
    -------
    DataFrame
        A row a criterion, with `terms` and their number `size`. Both are missing for a method
        that finds nothing admissible, such as FIC when the full model is not.

    Examples
    --------
    >>> import mlsme
    >>> data = mlsme.datasets.nhanes()
    >>> model = mlsme.CorrectedLS.from_formula("hdl ~ bmi + sex", data, error=None)
    >>> mlsme.compare(model, [mlsme.AIC(), "scad-bic"])
                         terms  size
    criterion
    AIC(corrected)  (bmi, sex)     2
    SCAD-BIC        (bmi, sex)     2
    """
    sample = sample_of(model)
    methods = fitters(sample, criteria, keep, search)
    label = sample.design.terms.label
    terms = [label(found.chosen) if found else None for found in _fit_each(sample, methods)]
    sizes = pd.array([pd.NA if chosen is None else len(chosen) for chosen in terms], dtype="Int64")
    index = pd.Index([method.label for method in methods], name="criterion")
    return pd.DataFrame({"terms": terms, "size": sizes}, index)


def held_out(sample: Sample, methods: Sequence[Fitter], train: Ints, test: Ints) -> Floats:
    """Each method's corrected error on the test rows, (rows, methods), from the training rows."""
    try:
        found = _fit_each(Sample.of(sample.design.take(train)), methods)
    except MlsmeError as refusal:
        raise type(refusal)(f"On the {len(train)} training rows of one split: {refusal}") from None
    failed = np.full(len(test), np.nan)
    return np.column_stack([f.held_out_error(sample.design, test) if f else failed for f in found])


def cross_validate(
    model: CorrectedLS,
    criteria: Method | Iterable[Method] | None = None,
    *,
    keep: Names = (),
    search: Literal["exact", "scad"] = "exact",
    folds: int = 10,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Estimate each criterion's squared prediction error from true covariates.

    The error covariance, the selection and the fit are all repeated on the training rows. A
    held-out row scores (Y − W'β)² − β'Σβ, with its W and Σ as estimated from all rows. Ordinary
    cross-validation omits the second term, and so favours attenuated coefficients.

    Parameters
    ----------
    model : CorrectedLS
    criteria : list, optional
        As in `compare`; also ``"full"`` for no selection, and ``"average"``.
    keep, search
        As in `CorrectedLS.select`.
    folds : int
    seed : int
    n_jobs : int, optional
        joblib's number of workers. It does not change the result.

    Returns
    -------
    DataFrame
        A row a criterion: the mean `error` and its `se`; `delta` from the best, and its paired
        `delta_se`; and the number of `failed` folds, any of which leaves the rest NaN. The
        standard errors treat the fitted models as fixed.

    Examples
    --------
    >>> import mlsme
    >>> data = mlsme.datasets.nhanes()
    >>> model = mlsme.CorrectedLS.from_formula("hdl ~ bmi + sex", data, error=None)
    >>> mlsme.cross_validate(model, [mlsme.UBERIC()])["error"].round().tolist()
    [202.0]
    """
    sample = sample_of(model)
    methods = fitters(sample, criteria, keep, search)
    check_count("folds", folds, 2)
    if folds > sample.n:
        raise MlsmeError(f"folds can be at most the {sample.n} rows; got {folds}.")
    fold = np.random.default_rng(seeds(seed, 1)[0]).permutation(sample.n) % folds
    tasks = [(sample, methods, fold, k) for k in range(folds)]
    parts = run(_fold, tasks, n_jobs, "Folds")
    errors, root = np.vstack(parts), np.sqrt(sample.n)
    excess = errors - errors[:, [np.nan_to_num(errors.mean(axis=0), nan=np.inf).argmin()]]
    columns = {
        "error": errors.mean(axis=0),
        "se": errors.std(axis=0, ddof=1) / root,
        "delta": excess.mean(axis=0),
        "delta_se": excess.std(axis=0, ddof=1) / root,
        "failed": np.isnan([part[0] for part in parts]).sum(axis=0),
    }
    return pd.DataFrame(columns, pd.Index([method.label for method in methods], name="criterion"))


def _fold(sample: Sample, methods: Sequence[Fitter], fold: Ints, k: int) -> Floats:
    return held_out(sample, methods, np.flatnonzero(fold != k), np.flatnonzero(fold == k))
