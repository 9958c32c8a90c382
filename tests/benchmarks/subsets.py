"""Best subset by naive BIC at n = 1000, from arrays to the answer: medians over five seeds."""

from itertools import product

import numpy as np
from abess import LinearRegression

import mlsme
from tests.benchmarks.timing import beside, problem, r_seconds, seconds, shown

LM_SELECT = 'lmSubsets::lmSelect(x, y, intercept = TRUE, penalty = "BIC")'
LM_ANSWER = 'sprintf("x%s", gsub("[^0-9]", "", variable.names(result)[-1]))'
LEAPS = "which.min(summary(leaps::regsubsets(x, y, nvmax = ncol(x)))$bic)"


def best(y, exog):
    return mlsme.CorrectedLS(y, exog, error=None).select(mlsme.BIC(corrected=False), top=1).terms


def abess(y, x):
    fitted = LinearRegression(support_size=range(x.shape[1] + 1), ic_type="bic", thread=1).fit(x, y)
    return tuple(f"x{j + 1}" for j in np.flatnonzero(fitted.coef_))


def rows():
    for signal, p in product(["strong", "weak"], range(10, 61, 10)):
        times, found = [], 0
        for seed in range(100, 105):
            y, x = problem(1000, p, signal, seed)
            exog = np.c_[np.ones(1000), x]
            theirs, answer = r_seconds("lmSubsets", LM_SELECT, y, x, LM_ANSWER)
            assert answer in (None, best(y, exog))
            leaps = r_seconds("leaps", LEAPS, y, x)[0] if p <= 30 else np.nan
            times.append([seconds(best, y, exog), theirs, leaps, seconds(abess, y, x)])
            found += abess(y, x) == best(y, exog)
        ours, theirs, leaps, heuristic = np.median(times, axis=0)
        yield {
            "signal": signal,
            "p": p,
            "mlsme": shown(ours),
            "lmSelect": beside(theirs, ours),
            "leaps": beside(leaps, ours),
            "abess": beside(heuristic, ours),
            "abess optimal": f"{found}/5",
        }
