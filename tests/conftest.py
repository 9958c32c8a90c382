import numpy as np
import pytest

import mlsme


@pytest.fixture(scope="session")
def nhanes():
    return mlsme.datasets.nhanes()


@pytest.fixture
def rng():
    return np.random.default_rng(2027)
