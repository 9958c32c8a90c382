"""A fit with standard errors at p = 10, all with error, and its peak memory."""

import tracemalloc

import numpy as np
import pandas as pd
from westata import Eivreg

import mlsme
from tests.benchmarks.timing import problem, ratio, seconds, shown

NAMES = [f"x{j + 1}" for j in range(10)]
RELIABILITIES = dict.fromkeys(NAMES, 0.9)


def ours(y, exog, error):
    return mlsme.CorrectedLS(y, exog, error=error).fit().bse


def theirs(y, exog):
    return Eivreg(y, exog, RELIABILITIES, param_names=[*NAMES, "_cons"]).fit().bse


def rows():
    for kind in ("Reliability", "KnownCovariance", "Replicates"):
        times = []
        for n in (10**4, 10**5, 10**6):
            y, w = problem(n, 10, "strong", 100, np.eye(10) / 9)
            exog, error = np.c_[w, np.ones(n)], mlsme.Reliability(RELIABILITIES)
            if kind == "KnownCovariance":
                error = mlsme.KnownCovariance(dict.fromkeys(NAMES, 1 / 9))
            if kind == "Replicates":
                gap = np.random.default_rng(0).normal(size=w.shape) / 3
                exog = pd.DataFrame(np.c_[w + gap, w - gap, np.ones(n)]).add_prefix("c")
                error = mlsme.Replicates({x: [f"c{j}", f"c{j + 10}"] for j, x in enumerate(NAMES)})
            times.append(seconds(ours, y, exog, error))
        tracemalloc.start()
        errors = ours(y, exog, error)
        peak = tracemalloc.get_traced_memory()[1] / (8 * (exog.size + y.size))
        tracemalloc.stop()
        peer = np.nan
        if kind == "Reliability":
            np.testing.assert_allclose(errors, theirs(y, exog), rtol=1e-6)
            peer = seconds(theirs, y, exog)
        yield {
            "declaration": kind,
            "n = 10⁴": shown(times[0]),
            "10⁵": shown(times[1]),
            "10⁶": shown(times[2]),
            "last step": f"{times[2] / times[1]:.1f}×",
            "peak over input": f"{peak:.1f}×",
            "westata, 10⁶": shown(peer),
            "ratio": ratio(peer, times[2]),
        }
