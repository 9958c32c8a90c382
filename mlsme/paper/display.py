"""Simulation results laid out as in the paper, and drawn against the published ones."""

from itertools import cycle

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter
from pandas.io.formats.style import Styler

from mlsme.paper.methods import METHODS
from mlsme.paper.tables import CELL, unswapped

LABELS = {name: method.label for name, method in METHODS.items()}

_MEASURES = {
    "relative_loss": "relative loss",
    "frequency": "frequency",
    "relative_mse": "MSE ratio",
}


def _number(value: float) -> str:
    return f"{value:.3f}" if value < 10 else f"{value:.3g}" if value < 1000 else f"{value:.0e}"


def layout(results: pd.DataFrame, column: str = "value") -> Styler:
    """A table with a row a cell and a column a method, the best of each row in bold.

    Parameters
    ----------
    results : DataFrame
        From `reproduce`.
    column : {"value", "median", "published", "se"}
        Standard errors are not marked.

    Examples
    --------
    >>> from mlsme import paper
    >>> paper.layout(paper.reproduce("S.3", replications=20)).data.shape
    (16, 3)
    """
    wide = results.pivot(index=CELL, columns="method", values=column)[results["method"].unique()]
    wide = wide.rename(columns=LABELS).rename_axis(index=["n", "σ", "τ"], columns=None)
    styled: Styler = wide.style.format(_number, na_rep="").format_index("{:g}")
    styled.set_table_attributes('class="dataframe"')
    if column == "se":
        return styled
    best = wide.round(3).rank(
        axis=1, method="min", ascending=results["measure"].iloc[0] != "frequency"
    )
    styled.apply(lambda _: best.map(lambda rank: "font-weight: bold" * (rank == 1)), axis=None)
    return styled


def plot_agreement(results: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Our values against the published ones, with bars of two standard errors.

    Parameters
    ----------
    results : DataFrame
        From `reproduce`. Table 1 is `unswapped` first. A value of ours above twice the largest
        published one is drawn at the top edge.
    ax : Axes, optional

    Examples
    --------
    >>> from mlsme import paper
    >>> paper.plot_agreement(paper.reproduce("S.6", replications=20)).get_xlabel()
    'Published frequency'
    """
    both, measure = unswapped(results).dropna(subset="published"), results["measure"].iloc[0]
    if ax is None:
        ax = plt.subplots(figsize=(6.6, 4.4), layout="constrained")[1]
    frequency = measure == "frequency"
    low, high = (
        (0, 1.02) if frequency else (0.8 * both["published"].min(), 2 * both["published"].max())
    )
    styles = zip(cycle(sns.color_palette("colorblind")), cycle("osDvP^X<"), strict=False)
    for (method, part), (colour, marker) in zip(
        both.groupby("method", sort=False), styles, strict=False
    ):
        inside = part["value"].between(low, high)
        bars = (2 * part["se"]).clip(upper=0.9 * part["value"])[inside]
        ax.errorbar(
            part["published"][inside], part["value"][inside], bars, fmt="none", color=colour, lw=0.7
        )
        shown, label = part["value"].clip(low, high), LABELS[str(method)]
        ax.plot(part["published"], shown, marker, color=colour, ms=4.5, label=label, clip_on=False)
    ax.plot([low, high], [low, high], color="0.45", linewidth=0.8, zorder=0)
    if not frequency:
        ax.set(xscale="log", yscale="log")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(FormatStrFormatter("%g"))
            axis.set_minor_formatter(NullFormatter())
    ax.set(xlim=(low, high), ylim=(low, high), title=f"Table {results['table'].iloc[0]}")
    ax.set(xlabel=f"Published {_MEASURES[measure]}", ylabel=f"Our {_MEASURES[measure]}")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    sns.despine(ax=ax)
    return ax
