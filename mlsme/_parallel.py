"""Seeded tasks through joblib, with a progress bar."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from mlsme._progress import progress
from mlsme.exceptions import check_count

Result = TypeVar("Result")


def seeds(seed: int, count: int) -> list[np.random.SeedSequence]:
    """Independent streams, so that results do not depend on how tasks are shared out."""
    check_count("seed", seed, 0)
    return np.random.SeedSequence(seed).spawn(count)


def run(
    function: Callable[..., Result],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    title: str,
) -> list[Result]:
    """Call a function on each tuple of arguments, and return the results in order."""
    from joblib import Parallel, delayed  # A tenth of a second that most programs never need.

    results = []
    with progress(len(tasks), title) as bar:
        calls = (delayed(function)(*task) for task in tasks)
        for result in Parallel(n_jobs=n_jobs, return_as="generator")(calls):
            results.append(result)
            bar.update()
    return results
