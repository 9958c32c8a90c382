"""Settings for the tests, the docstring examples and the chapters' kernels."""

import os

import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("Agg")
os.environ["TQDM_DISABLE"] = "1"  # On a slow machine a bar would count as a changed output.
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The workers already fill the cores.


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
