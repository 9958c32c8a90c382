"""Slow, literal implementations of the printed formulas, and random problems to try them on."""

from itertools import combinations

import numpy as np
import pandas as pd

import mlsme


def admissible(w, d):
    return np.linalg.eigvalsh(w.T @ w - d)[0] > 0


def printed_uberic(y, w, d, weight):
    """Y'(I − H)Y + B + weight·df, with the n × n hat matrix."""
    n, k = w.shape
    h = w @ np.linalg.solve(w.T @ w - d, w.T)
    t1, t2 = np.trace(h), np.trace(h @ h)
    a = t1 - k
    y0, y1, y2, y3, y4 = (y @ np.linalg.matrix_power(h, j) @ y for j in range(5))
    b = (
        (a**2 + (2 * n - 1) * a + t2 - t1) * y0
        + (-2 * a**2 + a * (6 - 2 * t1 - 2 * n) - 4 * t2 + t1 * (6 - 2 * n) + 2 * n - 8) * y1
        + (a**2 + a * (2 * t1 - 9) + t1 * (2 * n - 7) + 3 * t2 - 4 * n + 28) * y2
        + (4 * a + 2 * t1 + 2 * n - 32) * y3
        + 12 * y4
    ) / n**2
    return y0 - y1 + b + weight * (k + (t2 + (a - 1) * t1) / n)


def noise_variances(y, w, d):
    """σ̂² and s²."""
    n, p = w.shape
    s2 = ((y - w @ np.linalg.lstsq(w, y)[0]) ** 2).sum() / (n - p)
    if not admissible(w, d):
        return s2, s2
    beta = np.linalg.solve(w.T @ w - d, w.T @ y)
    return min(abs(((y - w @ beta) ** 2).sum() / (n - p) - beta @ d @ beta / n), s2), s2


def printed_score(criterion, y, w, d, columns):
    """Any criterion but FIC, for some columns of the full design; None if inadmissible."""
    n, p = w.shape
    sigma2, s2 = noise_variances(y, w, d)
    w, d, k = w[:, columns], d[np.ix_(columns, columns)], len(columns)
    multiplier = np.log(n) if isinstance(criterion, mlsme.BIC) else 2
    if not criterion.corrected:
        return n * np.log(((y - w @ np.linalg.lstsq(w, y)[0]) ** 2).mean()) + multiplier * k
    if not admissible(w, d):
        return None
    if isinstance(criterion, mlsme.UBERIC):
        named = {
            "consistent": np.log(n) * p * np.sqrt(n) * sigma2,
            "sparse": 2 * sigma2 + (np.log(n) + 2 * np.log(p) - 2) * s2,
        }
        weight = named.get(criterion.penalty) or criterion.penalty * sigma2
        return printed_uberic(y, w, d, weight)
    beta = np.linalg.solve(w.T @ w - d, w.T @ y)
    return ((y - w @ beta) ** 2).sum() - beta @ d @ beta + multiplier * sigma2 * k


CRITERIA = [
    mlsme.UBERIC(),
    mlsme.UBERIC(0.5),
    mlsme.UBERIC("sparse"),
    mlsme.UBERIC("consistent"),
    mlsme.AIC(),
    mlsme.BIC(),
    mlsme.AIC(corrected=False),
    mlsme.BIC(corrected=False),
]


def subsets(items):
    items = list(items)
    return [list(part) for size in range(len(items) + 1) for part in combinations(items, size)]


def autoregressive(rng, n, p, rho=0.5):
    return (
        rng.normal(size=(n, p))
        @ np.linalg.cholesky(rho ** abs(np.subtract.outer(*[range(p)] * 2))).T
    )


def random_problem(rng, n, p):
    """y, W and Σ, with errors that are absent, independent or correlated, and small to ruinous."""
    x = autoregressive(rng, n, p, rng.choice([0, 0.5, 0.9, -0.7]))
    beta = rng.normal(size=p) * rng.choice([0, 0.2, 1, 3], size=p)
    root = np.diag(rng.uniform(0.3, 1, p))
    if rng.random() < 0.5:
        root = root + rng.normal(size=(p, 1)) * rng.normal(size=p) / np.sqrt(p)
    root = root * (rng.random(p) < 0.8) * rng.choice([0, 0.2, 0.5, 1.2])
    y = x @ beta + rng.choice([0.05, 1, 3]) * rng.normal(size=n)
    return y, x + rng.normal(size=(n, p)) @ root, root.T @ root


def study(seed=0, n=200):
    """A clean frame with a column for every way of declaring the error in `fat`."""
    rng = np.random.default_rng(seed)
    fat, carb, age, noise = autoregressive(rng, n, 4).T
    data = pd.DataFrame({"age": age, "noise": noise, "carb": carb})
    data["sex"] = rng.choice(["female", "male"], n)
    data["smoking"] = rng.choice(["current", "former", "never"], n)
    for j in (1, 2, 3):
        data[f"fat_{j}"] = 10 + fat + 0.6 * rng.normal(size=n)
    data["fat_sd"] = rng.uniform(0.5, 0.7, n)
    data["fat_true"] = np.where(np.arange(n) % 3 == 0, 10 + fat, np.nan)
    data["y"] = fat + 0.7 * age + (data["smoking"] == "never") + rng.normal(size=n)
    return data


def declarations():
    """Each declaration for `study`, with the name that the variable then has."""
    return [
        ("fat", mlsme.Replicates({"fat": ["fat_1", "fat_2", "fat_3"]})),
        ("fat_1", mlsme.KnownCovariance({"fat_1": 0.36})),
        ("fat_1", mlsme.Reliability({"fat_1": 0.75})),
        ("fat_1", mlsme.RowErrors({"fat_1": "fat_sd"})),
        ("fat_1", mlsme.Validation({"fat_1": "fat_true"})),
    ]


def recalls(*nutrients):
    return mlsme.Replicates({n: [f"{n}_1", f"{n}_2"] for n in nutrients}, transform=np.log1p)
