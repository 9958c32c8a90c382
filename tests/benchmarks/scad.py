"""The SCAD path at 50 values of λ with no error: medians over five seeds."""

import warnings

import numpy as np
from skglm.datafits import Quadratic
from skglm.penalties import SCAD
from skglm.solvers import AndersonCD
from skglm.utils.jit_compilation import compiled_clone

import mlsme
from tests.benchmarks.timing import beside, problem, r_seconds, seconds, shown
from tests.test_scad import objective

DATAFIT, PENALTY = compiled_clone(Quadratic()), compiled_clone(SCAD(1.0, 3.7))


def ours(y, x):
    path = mlsme.CorrectedLS(y, x, error=None).scad()
    return path.lambdas, path.params.to_numpy()


def skglm(y, x, lambdas):
    """Warm starts, with compiled objects made once: its fastest way."""
    solver, coefs, fitted, path = AndersonCD(tol=1e-6, fit_intercept=False), 0 * x[0], 0 * y, []
    DATAFIT.initialize(x, y)
    for lam in lambdas:
        PENALTY.alpha = lam
        path.append(solver._solve(x, y, DATAFIT, PENALTY, coefs, fitted)[0].copy())
    return np.array(path)


def rows():
    warnings.simplefilter("ignore")
    for n, p in [(500, 100), (1000, 1000)]:
        times, excess = [], []
        for seed in range(100, 105):
            y, x = problem(n, p, "strong", seed)
            y, x = y - y.mean(), np.asfortranarray((x - x.mean(axis=0)) / x.std(axis=0))
            lambdas, coefs = ours(y, x)
            grid = f"exp(seq(log({lambdas[0]}), log({lambdas[-1]}), length.out = 50))"
            call = f'ncvreg::ncvreg(x, y, penalty = "SCAD", lambda = {grid})'
            times.append(
                [
                    seconds(ours, y, x),
                    seconds(skglm, y, x, lambdas),
                    r_seconds("ncvreg", call, y, x)[0],
                ]
            )
            theirs = objective(x, y, skglm(y, x, lambdas), lambdas)
            excess.append((objective(x, y, coefs, lambdas) / theirs - 1).max())
        own, by_skglm, by_ncvreg = np.median(times, axis=0)
        yield {
            "n": n,
            "p": p,
            "mlsme": shown(own),
            "skglm": beside(by_skglm, own),
            "ncvreg": beside(by_ncvreg, own),
            "objective above skglm's": f"{max(excess):.0e}",
        }
