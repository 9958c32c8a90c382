"""Choose a linear model when covariates are measured with error."""

from mlsme import datasets
from mlsme.criteria.definitions import AIC, BIC, FIC, UBERIC
from mlsme.exceptions import DataError, DeclarationError, InadmissibleError, LimitError, MlsmeError
from mlsme.measurement.replicates import Replicates
from mlsme.measurement.stated import KnownCovariance, Reliability, RowErrors
from mlsme.measurement.validation import Validation
from mlsme.model import CorrectedLS
