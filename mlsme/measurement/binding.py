"""Matching the `error=` argument to a model's variables."""

import difflib
from collections import Counter
from collections.abc import Collection, Sequence

from mlsme.exceptions import DeclarationError, quoted, suggestion
from mlsme.measurement.base import Declaration
from mlsme.measurement.stated import KnownCovariance
from mlsme.measurement.table import Table

Error = Declaration | Sequence[Declaration] | None


def declarations(error: Error) -> list[Declaration]:
    """The independent blocks of an `error=` argument."""
    if error is None:
        return []
    blocks = list(error) if isinstance(error, list | tuple) else [error]
    checked = [block for block in blocks if isinstance(block, Declaration)]
    if len(checked) < len(blocks):
        raise DeclarationError(
            "error= takes Replicates, KnownCovariance, Reliability, RowErrors, Validation, a list "
            f"of them, or None; got a {type(error).__name__}."
        )
    return checked


def labelled(blocks: Sequence[Declaration], columns: Sequence[str]) -> list[Declaration]:
    """Give a covariance array the names of a design's columns; one of all zeros is dropped."""
    named = [
        block.labelled(columns) if isinstance(block, KnownCovariance) and not block.names else block
        for block in blocks
    ]
    return [block for block in named if block.names]


def bind(
    blocks: Sequence[Declaration], table: Table, covariates: Sequence[str], outcome: Collection[str]
) -> list[Declaration]:
    """Cut each declaration to the error-prone covariates of a model.

    A declaration may name more variables than the model uses, so that one serves several
    formulas. What looks like a slip is refused instead.
    """
    if not blocks:
        return []
    declared = Counter(name for block in blocks for name in block.names)
    if repeated := [name for name, count in declared.items() if count > 1]:
        raise DeclarationError(f"The error of {quoted(repeated)} is declared twice. Keep one.")
    used, undeclared = set(covariates), [name for name in covariates if name not in declared]
    bound = []
    for block in blocks:
        exact, created = set(block.exact), set(block.created)
        readings = block.sources if block.sources_are_readings else {}
        for name in outcome:
            if (name in block.names and name not in exact) or name in readings:
                raise DeclarationError(
                    f"The outcome {name!r} is declared to have error. Error in the outcome that "
                    "is independent of the covariates' only adds noise: leave it undeclared."
                )
        for name in block.names:
            if name in used or name in exact:
                continue
            known = name in table or name in created
            if not known or difflib.get_close_matches(name, undeclared, cutoff=0.8):
                raise DeclarationError(
                    f"An error is declared for {name!r}, which is not in the model. "
                    f"{suggestion(name, undeclared or covariates)} Correct or remove the name."
                )
        for column, name in readings.items():
            if column in used and column != name:
                raise DeclarationError(
                    f"{column!r} is declared as a measure of {name!r}, so it cannot also be an "
                    f"exact covariate. Use {name!r} in the model."
                )
        if noisy := [name for name in block.names if name in used and name not in exact]:
            bound.append(block if len(noisy) == len(block.names) else block.restrict(noisy))
    if used.isdisjoint(declared):
        raise DeclarationError(
            f"None of the variables with a declared error ({quoted(list(declared))}) is in the "
            f"model, whose variables are {quoted(covariates)}. For no error, pass error=None."
        )
    return bound
