"""Exact UBERIC at n = 1000, from arrays to the answer: the median and worst of five seeds."""

from itertools import product

import numpy as np

import mlsme
from tests.benchmarks.timing import problem, seconds, shown


def search(y, exog, cov, top):
    assert mlsme.CorrectedLS(y, exog, error=mlsme.KnownCovariance(cov)).select(top=top).exact


def rows():
    for p, errors, top in product([40, 50], ["independent", "correlated"], [1, 10]):
        cov = 0.1 * (np.eye(p) if errors == "independent" else 0.4 * np.eye(p) + 0.6)
        row = {"p": p, "errors": errors, "top": top}
        for signal in ("strong", "weak"):
            data = (problem(1000, p, signal, seed, cov) for seed in range(100, 105))
            times = [
                seconds(search, y, np.c_[w, np.ones(1000)], np.pad(cov, (0, 1)), top)
                for y, w in data
            ]
            row[signal] = f"{shown(np.median(times))} ({shown(max(times))})"
        yield row
