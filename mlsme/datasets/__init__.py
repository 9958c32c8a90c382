"""Data that ship with the package."""

from importlib.resources import as_file, files

import pandas as pd

__all__ = ["nhanes"]


def nhanes() -> pd.DataFrame:
    """The 5,265 adults of NHANES 2017-2018, with two dietary recalls and repeated readings.

    Returns
    -------
    DataFrame
        A row a person, aged 20 or over, in order of ``seqn``:

        - ``age``, ``sex``, ``race``, ``education``, ``poverty_ratio``; ``smoking`` (never,
          former, current); ``vigorous_activity`` (1 for vigorous recreation).
        - Measured: ``bmi``, ``waist`` and ``height`` (cm), ``weight`` (kg), ``hdl`` and
          ``total_chol`` (mg/dL), ``hba1c`` (%).
        - Self-reported: ``weight_reported`` (kg), ``height_reported`` (cm).
        - Two 24-hour recalls, with the suffixes ``_1`` and ``_2``: ``energy`` (kcal),
          ``dietchol`` (mg), and in grams ``protein``, ``carb``, ``sugar``, ``fibre``, ``fat``,
          ``satfat``, ``mufa``, ``pufa``, ``alcohol``.
        - Blood pressure (mmHg): ``sbp_1`` to ``sbp_3``, ``dbp_1`` to ``dbp_3``.

    Notes
    -----
    The source is the National Center for Health Statistics of the US Centers for Disease
    Control and Prevention. The data are in the public domain, and their use here implies no
    endorsement. They are for statistical analysis only: make no attempt to identify anyone.
    The extract has no survey weights, so its results are not estimates for the US population.

    Examples
    --------
    >>> import mlsme
    >>> mlsme.datasets.nhanes().shape
    (5265, 45)
    """
    with as_file(files(__name__) / "nhanes.csv.gz") as path:
        return pd.read_csv(path)
