"""Every method on a batch of simulated samples, through the kernels behind `model.select`."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from mlsme._types import Floats, Mask
from mlsme.criteria.definitions import AIC, BIC, UBERIC, Penalised
from mlsme.criteria.focused import Focus, focused_scores
from mlsme.criteria.noise import noise
from mlsme.criteria.scores import score_all
from mlsme.design.terms import Terms
from mlsme.moments.moments import inverse
from mlsme.moments.subsets import K, Subsets, fit_subsets
from mlsme.paper.designs import Design, Draws
from mlsme.search.averaging import average
from mlsme.search.listed import every_subset
from mlsme.search.scad import Path, scad_path
from mlsme.search.tuning import ridge, tuning_scores


class Batch:
    """Samples of one design, with the fits that several methods share.

    A method returns coefficients of shape (samples, p), NaN where it has no answer.
    """

    def __init__(self, design: Design, draws: Draws, *, first_coefficient: bool = False) -> None:
        """`first_coefficient` makes that the focus of FIC, which is otherwise averaged."""
        self.draws, self.moments, self._first_coefficient = draws, draws.moments, first_coefficient
        self.terms = Terms(tuple(f"x{j + 1}" for j in range(design.p)), np.arange(design.p + 1))
        self.kept = np.arange(design.p) < design.keep
        self.sets = np.concatenate(list(every_subset(self.terms, self.kept)))
        self.fits = fit_subsets(self.moments, self.sets)
        self.noise = noise(self.moments)
        self._paths: dict[bool, Path] = {}
        self._tunings: dict[bool, dict[str, Floats]] = {}

    @cached_property
    def _naive_fits(self) -> Subsets:
        return fit_subsets(self.moments.naive, self.sets)

    def _scores(self, criterion: Penalised, fits: Subsets) -> Floats:
        n, p = self.moments.n, self.moments.p
        return score_all(criterion.rule(n, p, self.noise), n, self.moments.total, fits.stats)

    def selected(self, criterion: Penalised) -> Floats:
        fits = self.fits if criterion.corrected else self._naive_fits
        return _least(self._scores(criterion, fits), fits.coefs)

    def _path(self, standardize: bool) -> tuple[Path, Mask]:
        if standardize not in self._paths:
            path = scad_path(self.moments, self.terms, self.kept, standardize=standardize)
            self._paths[standardize] = path
        path = self._paths[standardize]
        return path, np.arange(path.lambdas.shape[1]) < path.reached[:, None]

    def scad(self, tuning: str, standardize: bool) -> Floats:
        path, solved = self._path(standardize)
        if standardize not in self._tunings:
            ridges, active = ridge(path, self.terms), path.coefs != 0
            self._tunings[standardize] = tuning_scores(self.moments, path.coefs, ridges, active)
        return _least(np.where(solved, self._tunings[standardize][tuning], np.inf), path.coefs)

    def shortlisted(self, criterion: Penalised) -> Floats:
        path, solved = self._path(standardize=True)
        # The subsets are in binary order, so a set's digits are its position among them.
        free = path.sets(self.terms, self.kept)[..., ~self.kept]
        position = free @ 2 ** np.arange(free.shape[-1])[::-1]
        listed = np.zeros(self.fits.stats.shape[:2], dtype=np.bool_)
        listed[solved.nonzero()[0], position[solved]] = True
        return _least(np.where(listed, self._scores(criterion, self.fits), np.inf), self.fits.coefs)

    def focused(self) -> Floats:
        """FIC with the first covariate kept, and the paper's V, which takes Σ̂ as known."""
        moments, (_, w, _, y, _), usable = self.moments, self.draws, self.noise.admissible
        beta = self.fits.coefs[:, -1, :, None]
        psi = w * (y[..., None] - w @ beta) + (moments.error @ beta).mT / moments.n
        bread = inverse(np.where(usable[:, None, None], moments.corrected, moments.gram))
        first = np.diag(np.arange(moments.p) == 0).astype(np.float64)
        gradients = first if self._first_coefficient else moments.gram
        focus = Focus(beta[..., 0], bread @ (psi.mT @ psi) @ bread, gradients)
        scores = focused_scores(moments, focus, self.sets)
        return _least(np.where(usable[:, None] & self.sets[:, 0], scores, np.inf), self.fits.coefs)

    def averaged(self) -> Floats:
        rule = UBERIC().rule(self.moments.n, self.moments.p, self.noise)
        averaged = average(self.moments, rule, self.noise.s2, self.terms, self.kept)
        return np.where(averaged.admissible[:, None] > 0, averaged.coefs, np.nan)

    def loss(self, coefs: Floats) -> Floats:
        """‖Xβ − μ‖² for coefficients of shape (samples, any, p)."""
        gram, cross, total = self._truth
        losses: Floats = ((coefs @ gram - 2 * cross) * coefs).sum(axis=-1) + total
        return losses

    @cached_property
    def _truth(self) -> tuple[Floats, Floats, Floats]:
        x, mean = self.draws.x, self.draws.mean
        return x.mT @ x, mean[:, None] @ x, (mean * mean).sum(axis=1, keepdims=True)

    @cached_property
    def least_loss(self) -> Floats:
        """The loss of the best admissible corrected fit."""
        losses = np.where(self.fits.stats[..., K] > 0, self.loss(self.fits.coefs), np.nan)
        least: Floats = np.fmin.reduce(losses, axis=1)
        return least


def _least(scores: Floats, coefs: Floats) -> Floats:
    chosen = coefs[np.arange(len(scores)), scores.argmin(axis=1)]
    return np.where(scores.min(axis=1, keepdims=True) < np.inf, chosen, np.nan)


class Method(NamedTuple):
    label: str
    run: Callable[[Batch], Floats]


def _select(label: str, criterion: Penalised) -> Method:
    return Method(label, partial(Batch.selected, criterion=criterion))


def _shortlist(label: str, criterion: Penalised) -> Method:
    return Method(label, partial(Batch.shortlisted, criterion=criterion))


def _scad(label: str, tuning: str, standardize: bool) -> Method:
    return Method(label, partial(Batch.scad, tuning=tuning, standardize=standardize))


METHODS = {
    "uberic_2": _select("UBERIC λ=2", UBERIC(2)),
    "uberic_consistent": _select("UBERIC large λ", UBERIC("consistent")),
    "uberic_sparse": _select("UBERIC sparse", UBERIC("sparse")),
    "aic0": _select("AIC₀", AIC(corrected=False)),
    "bic0": _select("BIC₀", BIC(corrected=False)),
    "aic1": _select("AIC₁", AIC()),
    "bic1": _select("BIC₁", BIC()),
    "scad_bic": _scad("SCAD-BIC", "bic", standardize=False),
    "scad_gcv": _scad("SCAD-GCV", "gcv", standardize=False),
    "scad_bic_scaled": _scad("scaled SCAD-BIC", "bic", standardize=True),
    "scad_gcv_scaled": _scad("scaled SCAD-GCV", "gcv", standardize=True),
    "uberic_pls_2": _shortlist("PLS λ=2", UBERIC(2)),
    "uberic_pls_consistent": _shortlist("PLS large λ", UBERIC("consistent")),
    "uberic_pls_sparse": _shortlist("PLS sparse", UBERIC("sparse")),
    "fic": Method("FIC", Batch.focused),
    "average": Method("average", Batch.averaged),
}
