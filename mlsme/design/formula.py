"""A design from a formula. This is the only module that knows formulaic."""

import ast
import builtins
import re
import warnings
from collections.abc import Collection, Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import TRANSFORMS

from mlsme._types import Floats
from mlsme.design.arrays import check_dummies, covariates
from mlsme.design.coding import Coder, PlainCoder
from mlsme.design.design import Design, assemble
from mlsme.design.variables import Variables, complete_rows
from mlsme.exceptions import DataError, DeclarationError, LimitError
from mlsme.measurement.binding import Error, bind, declarations, labelled
from mlsme.measurement.table import Table, check_levels

_BACKTICKS = re.compile(r"`([^`]*)`")
_QUOTED = re.compile(r"""\bQ\((["'])(.*?)\1\)""")
# Formulaic copies the terms so far at every plus sign, so a long sum is bracketed in runs.
_RUN_OF_NAMES = re.compile(r"\+((?:\s*(?:[^\W\d]\w*|`[^`]*`)\s*\+){100})")
_AS_LEVELS = re.compile(r"C\((`[^`]*`|\w+)[,)]")


def _parse(formula: str, available: Sequence[str]) -> tuple[Any, list[Any]]:
    """The outcome's term and the other terms, in the order written."""
    if not isinstance(formula, str):
        raise DataError(f'The formula must be text, such as "y ~ a + b"; got {formula!r}.')
    context = {"__formulaic_variables_available__": available}
    text = _RUN_OF_NAMES.sub(lambda run: f"+({run[1][:-1]})+", _QUOTED.sub(r"`\2`", formula))
    try:
        parsed = Formula.from_spec(text, ordering="none", context=context)
    except (FormulaicError, SyntaxError) as error:
        raise DataError(
            f"The formula cannot be read. Put names with spaces or signs in `backticks`. {error}"
        ) from error
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    if not (isinstance(left, SimpleFormula) and isinstance(right, SimpleFormula)) or len(left) != 1:
        raise DataError(f'The formula needs one outcome, as in "y ~ a + b"; got {formula!r}.')
    return left[0], list(right)


def _is_plain(term: Any) -> bool:
    return len(term.factors) == 1 and term.factors[0].eval_method.value == "lookup"


def _name(term: Any) -> str:
    return ":".join(factor.expr for factor in term.factors) if term.degree else "Intercept"


def _reads(factor: Any, available: Collection[str]) -> list[str]:
    """The variables of a factor. Formulaic's own list misses those inside `center` or `poly`."""
    if factor.eval_method.value != "python":
        return [factor.expr] if factor.eval_method.value == "lookup" else []
    nodes = list(ast.walk(ast.parse(_BACKTICKS.sub("None", factor.expr))))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return _BACKTICKS.findall(factor.expr) + [
        name
        for name in names
        if name in available or not (name in TRANSFORMS or name in vars(builtins))
    ]


def _limited_factor(data: Any, *args: Any, **options: Any) -> Any:
    """Formulaic's C(), refusing too many levels before it makes their dummies."""
    check_levels(str(getattr(data, "name", None) or "C(...)"), pd.Series(data).unique().tolist())
    return TRANSFORMS["C"](data, *args, **options)


def _materialise(spec: Any, variables: Variables) -> tuple[Floats, Any]:
    """The columns of a formula or of a fitted specification, and that specification."""
    frame = pd.DataFrame(
        {name: variables[name] for name in variables.numeric} | {**variables.factors}
    )
    options = {"context": {"C": _limited_factor}, "na_action": "ignore", "output": "numpy"}
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            matrix = spec.get_model_matrix(frame, **options)
        values = np.array(matrix, dtype=np.float64, order="F")
    except (FormulaicError, DataMismatchWarning, TypeError, ValueError) as error:
        if isinstance(error.__cause__, LimitError):
            raise error.__cause__ from None
        raise DataError(f"The formula cannot be evaluated on these data. {error}") from error
    fitted: ModelSpec = matrix.model_spec
    if not np.isfinite(values).all():
        counts = (~np.isfinite(values)).sum(axis=0)
        raise DataError(
            f"{fitted.column_names[counts.argmax()]!r} is not finite in {counts.max()} row(s). "
            "Use a function that takes every value, such as np.log1p for zeros."
        )
    return values, fitted


class FormulaCoder(Coder):
    """Terms with interactions or functions, coded by formulaic and put back in formula order."""

    def __init__(self, variables: Variables, terms: list[Any], reads: list[list[str]]) -> None:
        super().__init__(variables)
        self.names, self._reads = tuple(map(_name, terms)), reads
        levels = [[len(self._levels[v]) for v in read if v in self._levels] for read in reads]
        check_dummies(sum(prod(counts) for counts in levels if counts))
        factors = [{f.expr for f in term.factors} if term.degree else set() for term in terms]
        lower = {
            t: tuple(s for s, other in enumerate(factors) if other and other < own)
            for t, own in enumerate(factors)
            if len(own) > 1
        }
        self.parents = {term: parents for term, parents in lower.items() if parents}
        self._terms = terms

    def fit(self, variables: Variables) -> Floats:
        """Code the data, and remember the levels and the state of each transform."""
        # Formulaic chooses contrasts correctly only when it sees main effects first.
        values, self._spec = _materialise(SimpleFormula(self._terms, _ordering="degree"), variables)
        spans = [self._spec.term_indices[term] for term in self._terms]
        for name, span in zip(self.names, spans, strict=True):
            if not span:
                raise DataError(f"The term {name!r} adds no column to the others. Leave it out.")
        self._order = [column for span in spans for column in span]
        self.starts = list(accumulate(map(len, spans), initial=0))
        self.columns = tuple(self._spec.column_names[column] for column in self._order)
        return values[:, self._order]

    def reads(self, term: int) -> Collection[str]:
        return self._reads[term]

    def code(self, variables: Variables) -> Floats:
        return _materialise(self._spec, variables)[0][:, self._order]


def _as_levels(terms: list[Any], available: Collection[str]) -> set[str]:
    """The variables that appear only as C(name)."""
    wrapped, bare = set(), set()
    for factor in (factor for term in terms for factor in term.factors):
        if match := _AS_LEVELS.match(factor.expr):
            wrapped.add(match[1].strip("`"))
        else:
            bare.update(_reads(factor, available))
    return wrapped - bare


def _outcome(term: Any, variables: Variables, table: Table) -> Floats:
    if _is_plain(term):
        return (
            table.numbers(_name(term))
            if _name(term) in variables.factors
            else variables[_name(term)].copy()
        )
    values = _materialise(SimpleFormula([term]), variables)[0]
    if values.shape[1] != 1:
        raise DataError(f"The outcome {_name(term)!r} must be one column of numbers.")
    return values[:, 0]


def from_formula(formula: str, data: Any, error: Error) -> Design:
    """Drop the rows that are incomplete in the formula's variables, and code the rest."""
    table, blocks = Table.of(data), declarations(error)
    if not all(block.names for block in blocks):
        columns = from_formula(formula, data, [block for block in blocks if block.names]).columns
        blocks = labelled(blocks, columns)
    left, terms = _parse(formula, covariates(table, blocks))
    available = {*table.names, *(name for block in blocks for name in block.created)}
    outcome, *reads = (
        [name for factor in term.factors for name in _reads(factor, available)]
        for term in [left, *terms]
    )
    names = list(dict.fromkeys(name for read in reads for name in read))
    if not outcome or left in terms:
        raise DataError(f"The outcome {_name(left)!r} must be a variable that is not a covariate.")
    blocks = bind(blocks, table, names, outcome)

    noisy = {name for block in blocks for name in block.names}
    for term, read in zip(terms, reads, strict=True):
        if not _is_plain(term) and (inside := [name for name in read if name in noisy]):
            raise DeclarationError(
                f"The term {_name(term)!r} is a product or function of {inside[0]!r}, which has "
                "error. Its error is not additive, so the correction does not apply. Leave it "
                "out, or transform the readings and declare the error on that scale."
            )
    variables, raws, rows = complete_rows(
        table, list(dict.fromkeys(outcome + names)), blocks, as_levels=_as_levels(terms, available)
    )
    y = _outcome(left, variables, table)

    coder: Coder
    intercept = bool(terms) and not terms[0].degree
    if all(map(_is_plain, terms[intercept:])):
        coder = PlainCoder(variables, names, intercept=intercept)
        exog = coder.code(variables)
    else:
        coder = FormulaCoder(variables, terms, reads)
        exog = coder.fit(variables)
    return assemble(_name(left), y, exog, coder, rows, blocks, raws)
