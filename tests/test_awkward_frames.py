"""Any frame gives a finite result or one of our own refusals, and is left as it was."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import mlsme
from mlsme.sklearn import CorrectedRegressor
from tests import oracle

SPOILERS = [
    lambda column, rng: column.mask(rng.random(len(column)) < rng.choice([0.1, 0.9, 1])),
    lambda column, rng: column.astype(object).mask(rng.random(len(column)) < 0.1, "n/a"),
    lambda column, rng: column.astype(object).mask(rng.random(len(column)) < 0.1, None),
    lambda column, rng: column.astype(str),
    lambda column, rng: column.astype("category"),
    lambda column, rng: column.convert_dtypes(dtype_backend="pyarrow"),
    lambda column, rng: column.convert_dtypes(),
    lambda column, rng: column.iloc[0],
    lambda column, rng: column == column.iloc[0],
    lambda column, rng: rng.normal(size=len(column)) * 10.0 ** rng.choice([-200, -30, 30, 200]),
    lambda column, rng: rng.normal(size=len(column)) + 10.0 ** rng.choice([9, 17]),
    lambda column, rng: rng.choice([0, 1, np.inf], len(column), p=[0.5, 0.49, 0.01]),
    lambda column, rng: rng.integers(0, 3, len(column), dtype=np.uint8),
    lambda column, rng: rng.standard_cauchy(len(column)) ** 3,
    lambda column, rng: rng.normal(size=len(column)) * 1j,
    lambda column, rng: pd.to_timedelta(np.arange(len(column)), "D").to_numpy(),
    lambda column, rng: [[value] for value in column],
]


def awkward_frame(rng):
    data = oracle.study(rng.integers(1000), rng.choice([1, 4, 7, 12, 40, 100, 100]))
    for name in rng.choice(data.columns, rng.integers(0, 4), replace=False):
        data[name] = SPOILERS[rng.integers(len(SPOILERS))](data[name], rng)
    if rng.random() < 0.1:
        data[rng.choice(data.columns)] = data[rng.choice(data.columns)]
    return data.set_axis(rng.integers(0, 50, len(data))) if rng.random() < 0.3 else data


def checked(result):
    assert repr(result)
    return result


def predictions(result, data):
    for covariates in ("true", "observed"):
        predicted = result.predict(data, covariates=covariates)
        assert not np.isinf(predicted).any()
    return predicted.dropna()


CALLS = [
    lambda model, data: checked(model.fit()).bse,
    lambda model, data: model.fit(weights="fat_sd", groups="sex").cov_params(),
    lambda model, data: predictions(model.fit(), data),
    lambda model, data: checked(model.select()).table["score"],
    lambda model, data: checked(model.select(mlsme.BIC(corrected=False)).best).params,
    lambda model, data: model.select(mlsme.FIC()).table["score"],
    lambda model, data: model.select(mlsme.UBERIC("sparse"), search="scad").best.params,
    lambda model, data: predictions(checked(model.average()), data),
    lambda model, data: checked(checked(model.scad()).best("gcv")).params,
    lambda model, data: checked(model.diagnose()).reliabilities,
    lambda model, data: checked(mlsme.bootstrap(model, resamples=3)).conf_int(),
    lambda model, data: mlsme.cross_validate(model, mlsme.UBERIC(), folds=2).query("failed == 0"),
    lambda model, data: checked(mlsme.sensitivity(model, scales=[0, 1])).params.dropna(),
    lambda model, data: mlsme.compare(model)["size"].dropna(),
]


def build(rng, data):
    name, error = oracle.declarations()[rng.integers(5)]
    exog = data[[*dict.fromkeys(["fat_1", *error.sources]), "age", "smoking", "noise"]]
    route = rng.integers(4)
    if route == 0:
        return mlsme.CorrectedLS(data["y"], exog, error=error)
    if route == 1:
        assert np.isfinite(
            CorrectedRegressor(error, mlsme.UBERIC()).fit(exog, data["y"]).coef_
        ).all()
    rest = "age + smoking + noise" if route < 3 else "age * sex + I(noise**2)"
    return mlsme.CorrectedLS.from_formula(f"y ~ {name} + {rest}", data, error=error)


@pytest.mark.parametrize("seed", range(4))
def test_finite_or_refused(seed):
    rng, outcomes = np.random.default_rng(seed), Counter()
    for _ in range(150):
        data = awkward_frame(rng)
        before = data.copy(deep=True)
        try:
            model = build(rng, data)
        except mlsme.MlsmeError:
            outcomes["refused"] += 1
        else:
            for call in rng.choice(CALLS, 5, replace=False):
                try:
                    values = call(model, data)
                except mlsme.MlsmeError:
                    continue
                assert np.isfinite(np.asarray(values, dtype=float)).all()
                outcomes["finite"] += 1
        pd.testing.assert_frame_equal(data, before)
    assert min(outcomes["refused"], outcomes["finite"]) > 30
