"""Branch and bound against enumeration and leaps."""

import _thread
import shutil
import subprocess
import threading
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import mlsme
from mlsme.criteria.noise import noise
from mlsme.moments.subsets import R, fit_subsets
from mlsme.search import exact
from mlsme.search.listed import every_subset, rank, scorer
from tests import oracle


def enumerated(model, criterion, keep, top):
    sample = model._sample if criterion.corrected else model._sample.naive
    terms, moments = sample.design.terms, sample.moments
    score = scorer(moments, criterion.rule(sample.n, sample.p, noise(moments)), terms.columns)
    return rank(every_subset(terms, terms.closed(terms.mask(keep))), score, top)


def random_model(rng, *, formula):
    n, p = rng.choice([30, 60, 300]), rng.integers(2, 9 if formula else 14)
    y, w, cov = oracle.random_problem(rng, n, p)
    if not formula:
        if rng.random() < 0.5:
            w, cov = np.c_[np.ones(n), w], np.pad(cov, (1, 0))
        return mlsme.CorrectedLS(y, w, error=mlsme.KnownCovariance(cov))
    names = [f"x{j}" for j in range(p)]
    data = pd.DataFrame(w, columns=names).assign(z=rng.normal(size=n), v=rng.normal(size=n))
    data["f"] = rng.permutation(np.resize(list("abc"), n))
    data["y"] = (
        y + rng.normal() * (data["f"] == "b") * data["z"] + rng.normal() * data["z"] * data["v"]
    )
    extra = rng.choice(["f", "f * z", "f * z + z * v", "f * z * v"])
    error = mlsme.KnownCovariance(pd.DataFrame(cov, names, names))
    return mlsme.CorrectedLS.from_formula(f"y ~ {'+'.join(names)} + {extra}", data, error=error)


def check_against_enumeration(rng, model, seen):
    criterion = oracle.CRITERIA[rng.integers(len(oracle.CRITERIA))]
    keep = [name for name in model.terms if rng.random() < 0.08]
    top = int(rng.choice([1, 3, 10]))
    expected = enumerated(model, criterion, keep, top)
    if not len(expected.scores):
        with pytest.raises(mlsme.InadmissibleError):
            model.select(criterion, keep=keep)
        return
    selection = model.select(criterion, keep=keep, top=top)
    assert selection.exact
    assert selection.table["terms"].tolist() == model._sample.design.terms.labels(expected.sets)
    np.testing.assert_allclose(selection.table["score"], expected.scores, rtol=1e-6)
    full = fit_subsets(model._sample.moments, np.ones((1, model._sample.p), bool)).stats[0]
    seen.update(
        inadmissible=int(np.isnan(full[R])), negative=int(full[R] < 0), kept=int(bool(keep))
    )


@pytest.mark.parametrize(("formula", "count"), [(False, 3000), (True, 600)])
def test_best_n_equal_enumeration(formula, count, rng):
    seen = Counter()
    for _ in range(count):
        check_against_enumeration(rng, random_model(rng, formula=formula), seen)
    assert min(seen[case] for case in ("inadmissible", "negative", "kept")) > count / 30


def test_pausing_and_the_local_search_change_nothing(monkeypatch, rng):
    monkeypatch.setattr(exact, "_SLICE", 3000)
    for trial in range(400):
        check_against_enumeration(rng, random_model(rng, formula=trial % 4 == 0), Counter())


@pytest.mark.parametrize("seed", range(12))
def test_eighteen_terms(seed):
    rng = np.random.default_rng(seed)
    y, w, cov = oracle.random_problem(rng, 150, 18)
    check_against_enumeration(
        rng, mlsme.CorrectedLS(y, w, error=mlsme.KnownCovariance(cov)), Counter()
    )


def test_rounding_prunes_nothing_among_nearly_collinear_columns(rng):
    for _ in range(1500):
        n, p = rng.choice([16, 40]), rng.integers(8, 14)
        x = oracle.autoregressive(rng, n, p, 0.99999)
        y = x @ (rng.normal(size=p) * rng.choice([0, 0.1, 2], p)) + 0.3 * rng.normal(size=n)
        sd = rng.choice([0, 1e-3])
        error = mlsme.KnownCovariance(sd**2 * np.eye(p))
        model = mlsme.CorrectedLS(y, x + sd * rng.normal(size=x.shape), error=error)
        criterion = rng.choice([mlsme.UBERIC("sparse"), mlsme.BIC(corrected=False)])
        expected = enumerated(model, criterion, [], 10).scores
        np.testing.assert_allclose(model.select(criterion).table["score"], expected, rtol=1e-6)


def test_interactions_enter_only_with_their_main_effects():
    model = mlsme.CorrectedLS.from_formula("y ~ age * sex * carb", oracle.study(), error=None)
    ranked = model.select(top=200).table["terms"]
    assert len(ranked) == 19  # The hierarchical models in three variables.
    assert all(set(term.split(":")) <= set(terms) for terms in ranked for term in terms)
    assert set(model.select(keep=["age:sex"]).terms) >= {"age", "sex", "age:sex"}


def test_candidates_are_scored_like_any_other_subset():
    error = mlsme.Reliability({"fat_1": 0.75})
    model = mlsme.CorrectedLS.from_formula(
        "y ~ fat_1 + age + smoking + noise", oracle.study(), error=error
    )
    criterion = mlsme.UBERIC("sparse")
    everything = dict(model.select(criterion, top=16).table[["terms", "score"]].to_numpy())
    listed = [["noise"], [], ["smoking", "fat_1"], ["fat_1", "smoking"]]
    table = model.select(criterion, keep=["age"], candidates=listed).table
    assert set(table["terms"]) == {("age", "noise"), ("age",), ("fat_1", "age", "smoking")}
    assert table["score"].tolist() == pytest.approx([everything[t] for t in table["terms"]])


def weak_model(rng, p, variance=0.1, n=1000):
    x = oracle.autoregressive(rng, n, p)
    y = x @ rng.normal(0, 2 / np.sqrt(n), p) + rng.normal(size=n)
    w = x + np.sqrt(variance) * rng.normal(size=x.shape)
    return mlsme.CorrectedLS(y, w, error=mlsme.KnownCovariance(variance * np.eye(p)))


@pytest.mark.parametrize("criterion", [mlsme.UBERIC(), mlsme.BIC(corrected=False)])
def test_a_spent_budget_gives_a_true_gap_and_the_same_answer_twice(criterion, rng):
    model = weak_model(rng, 60)
    optimum = model.select(criterion).table["score"][0]
    first, second = (model.select(criterion, budget=1e-6) for _ in range(2))
    assert not first.exact
    assert "budget ran out" in repr(first)
    assert first.table["score"][0] - first.gap - 1e-6 <= optimum <= first.table["score"][0] + 1e-6
    assert first.gap < np.inf
    pd.testing.assert_frame_equal(first.table, second.table)


def test_ctrl_c_stops_a_long_search(rng):
    model = weak_model(rng, 90, variance=1.0, n=150)
    assert model.select(budget=1e-4).gap == np.inf
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.select(budget=2)


LEAPS = """
for (file in commandArgs(TRUE)) {
    data <- read.csv(file)
    found <- summary(leaps::regsubsets(y ~ ., data, nvmax = ncol(data)))
    cat(names(which(found$which[which.min(found$bic), -1])), "\\n")
}
"""


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R with leaps")
def test_bic_without_error_equals_leaps(tmp_path, rng):
    ours, files = [], []
    for trial in range(60):
        p = rng.integers(3, 26)
        x = oracle.autoregressive(rng, 200, p, rng.choice([0.3, 0.8]))
        data = pd.DataFrame(x).add_prefix("v")
        data["y"] = x[:, 0] + x @ rng.normal(0, 0.15, p) + rng.normal(size=200)
        files.append(tmp_path / f"{trial}.csv")
        data.to_csv(files[-1], index=False)
        model = mlsme.CorrectedLS.from_formula("y ~ .", data, error=None)
        ours.append(model.select(mlsme.BIC(corrected=False), top=1).terms)
    (tmp_path / "leaps.R").write_text(LEAPS)
    output = subprocess.check_output(["Rscript", tmp_path / "leaps.R", *files], text=True)
    assert [tuple(line.split()) for line in output.splitlines()] == ours
