"""The paper's eight tables: ours beside theirs."""

from collections.abc import Sequence
from importlib.resources import as_file, files

import numpy as np
import pandas as pd

from mlsme.exceptions import MlsmeError, suggestion
from mlsme.paper.designs import example
from mlsme.paper.simulation import simulate

CELL = ["n", "sigma", "tau"]

_EXAMPLES = {
    "1": "I",
    "2": "II",
    "S.1": "empirical I",
    "S.2": "empirical II",
    "S.3": "I",
    "S.4": "local",
    "S.5": "I",
    "S.6": "II",
}
TABLES = tuple(_EXAMPLES)


def published() -> pd.DataFrame:
    """The 736 numbers of the paper's tables, as printed.

    Examples
    --------
    >>> from mlsme import paper
    >>> list(paper.published().columns)
    ['table', 'measure', 'n', 'sigma', 'tau', 'method', 'published']
    """
    with as_file(files("mlsme.paper") / "published.csv") as path:
        return pd.read_csv(path, dtype={"table": str})


def reproduce(
    table: str,
    *,
    replications: int = 500,
    seed: int = 0,
    n_jobs: int | None = None,
    also: Sequence[str] = (),
) -> pd.DataFrame:
    """Compute one of the paper's tables.

    Parameters
    ----------
    table : {"1", "2", "S.1", "S.2", "S.3", "S.4", "S.5", "S.6"}
    replications, seed, n_jobs
        As in `simulate`. Under one seed, tables of one example share their samples, as they do
        in the paper.
    also : list of str
        Methods to add to those that the table prints.

    Returns
    -------
    DataFrame
        The columns of `simulate` without `design`; the `published` value as printed; and the
        `table` and its `measure`.

    Examples
    --------
    >>> from mlsme import paper
    >>> ours = paper.reproduce("S.3", replications=20)
    >>> ours[["n", "sigma", "tau", "method", "published"]].head(2)
        n  sigma   tau             method  published
    0  25    0.5  0.85           uberic_2      1.390
    1  25    0.5  0.85  uberic_consistent      4.094
    """
    table = str(table)
    if table not in TABLES:
        raise MlsmeError(f"The paper has no table {table!r}. {suggestion(table, TABLES)}")
    printed = published().query("table == @table")
    measure, methods = (
        printed["measure"].iloc[0],
        [*printed["method"].unique(), *np.ravel(also).tolist()],
    )
    ours = simulate(
        example(_EXAMPLES[table]),
        methods,
        measure=measure,
        replications=replications,
        seed=seed,
        n_jobs=n_jobs,
    )
    both = ours.merge(printed[[*CELL, "method", "published"]], how="left")
    columns = [*CELL, "method", "value", "se", "published", "median", "used"]
    return both[columns].assign(table=table, measure=measure)


def unswapped(results: pd.DataFrame) -> pd.DataFrame:
    """Put back the published naive and corrected columns that Table 1 appears to have swapped.

    Parameters
    ----------
    results : DataFrame
        From `reproduce`, for one table or several. Other tables pass unchanged.

    Examples
    --------
    >>> from mlsme import paper
    >>> printed = paper.published()
    >>> printed["published"][2].item(), paper.unswapped(printed)["published"][2].item()
    (5.668, 1.753)
    """
    swap = {"aic0": "aic1", "aic1": "aic0", "bic0": "bic1", "bic1": "bic0"}
    printed = published()
    printed["method"] = printed["method"].mask(
        printed["table"] == "1", printed["method"].replace(swap)
    )
    mended = results[["table", *CELL, "method"]].merge(printed, how="left")
    return results.assign(published=mended["published"].to_numpy())


def distances(results: pd.DataFrame) -> pd.DataFrame:
    """How far each column is from the published one, as medians over its 16 cells.

    Parameters
    ----------
    results : DataFrame
        From `reproduce`, for one table or several. Table 1 is `unswapped` first.

    Returns
    -------
    DataFrame
        By table and method: `distance`, absolute for a frequency and relative otherwise; its
        signed form `bias`, ours less theirs; and `z`, the distance in standard errors of the
        difference. The paper's standard error is taken to be ours at its 500 replications.

    Examples
    --------
    >>> from mlsme import paper
    >>> bool(paper.distances(paper.reproduce("S.6"))["distance"].max() < 0.06)
    True
    """
    both = unswapped(results).dropna(subset="published")
    both = both[(both["measure"] != "relative_mse") | (both["method"] != "fic")]  # It is 1.
    difference, frequency = both["value"] - both["published"], both["measure"] == "frequency"
    bias = difference.where(frequency, difference / both["published"])
    pooled = (both["value"] + both["published"]) / 2
    variance = (both["se"] ** 2 * both["used"]).mask(frequency, pooled * (1 - pooled))
    z = (difference.abs() / np.sqrt(variance * (1 / both["used"] + 1 / 500))).fillna(0)
    columns = both.assign(distance=bias.abs(), bias=bias, z=z)
    return columns.groupby(["table", "method"], sort=False)[["distance", "bias", "z"]].median()
