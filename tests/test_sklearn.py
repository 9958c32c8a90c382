"""The scikit-learn face."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import mlsme
from mlsme.sklearn import CorrectedRegressor
from tests import oracle


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("criterion", [None, mlsme.UBERIC()])
def test_check_estimator(criterion):
    results = check_estimator(CorrectedRegressor(criterion=criterion))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_default_predictions_are_for_noisy_covariates():
    data = oracle.study()
    x, error = data[["fat_1", "age"]].to_numpy(), mlsme.Reliability({"x1": 0.75})
    regressor, ols = (
        CorrectedRegressor(error).fit(x, data["y"]),
        LinearRegression().fit(x, data["y"]),
    )
    np.testing.assert_allclose(regressor.predict(x), ols.predict(x))
    assert regressor.coef_[0] > 1.2 * ols.coef_[0]
    regressor.set_params(covariates="true")
    np.testing.assert_allclose(regressor.predict(x), x @ regressor.coef_ + regressor.intercept_)


def test_attributes_agree_with_the_formula():
    data, error = oracle.study(), mlsme.Replicates({"fat": ["fat_1", "fat_2"]})
    x, criterion = data[["fat_1", "fat_2", "noise", "smoking", "age"]], mlsme.UBERIC("sparse")
    regressor = clone(CorrectedRegressor(error, criterion)).fit(x, data["y"])
    model = mlsme.CorrectedLS.from_formula("y ~ fat + noise + smoking + age", data, error=error)
    expected = model.select(criterion).best.params
    assert list(regressor.feature_names_in_) == list(x)
    assert list(regressor.coef_names_[regressor.support_]) == list(expected.index[1:])
    np.testing.assert_allclose(
        [regressor.intercept_, *regressor.coef_[regressor.support_]], expected
    )
    assert regressor.coef_[~regressor.support_].tolist() == [0]


def test_grid_search_over_a_pipeline():
    data, regressor = oracle.study(), CorrectedRegressor(mlsme.Reliability({"fat_1": 0.75}))
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), regressor)
    grid = {"correctedregressor__criterion": [mlsme.UBERIC(1e6), mlsme.UBERIC("sparse")]}
    search = GridSearchCV(pipeline, grid, error_score="raise").fit(
        data[["fat_1", "age", "noise"]], data["y"]
    )
    assert search.best_estimator_[-1].selection_.terms == ("fat_1", "age")
    assert search.best_score_ > 0.3
