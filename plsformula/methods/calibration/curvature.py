"""Curvature in a PLS model: a ridge regression on the products of its scores.

Absorbance is linear in concentration only over a narrow range. A quadratic in the scores corrects
for that (Wold, Kettaneh-Wold and Skagerberg, 1989, Chemometrics and Intelligent Laboratory Systems
7, 53-65). With t the standardised scores, s their bounded form (see `ScoreProducts`), and z any
covariates, the model is

    y = a + b't + d'z + sum over i <= j of c_ij s_i s_j,

and only c is penalised. We give c_ij a prior variance in proportion to |g_i g_j|, where g holds the
scores' linear coefficients. So a score that says little alone is unlikely to say much in a product,
which is the principle of effect heredity (Chipman, 1996, Canadian Journal of Statistics 24, 17-36).
"""

from dataclasses import dataclass

import numpy as np

from plsformula.methods.calibration.candidates import Candidate, Variant, to_scores
from plsformula.methods.calibration.recipes import Spectra
from plsformula.numerics.arrays.basis_expansion import bounded_products
from plsformula.numerics.arrays.scaling import Fold, ScaledData
from plsformula.numerics.types import Floats, Ints

#: At least this many scores are used, since those that correct a curve may be of no use in a line.
_MIN_SCORES = 8
#: Only this many of the scores have products, whose number grows as its square.
_MAX_MULTIPLIED_SCORES = 15
#: The ridge penalties that are tried, from the simplest model on. The products have a total
#: variance near 1, so the largest all but removes them from a table of a hundred rows.
_PENALTIES = np.logspace(3, -4, 15)


@dataclass(frozen=True, eq=False)
class CurvedModel:
    """The model for one or more penalties, which are the first axis of its coefficients.

    Attributes
    ----------
    to_scores : (a, p) array
        What turns the centred columns into standardised scores.
    n_multiplied : int
        How many of the first scores have products.
    linear_coef : (penalties, q, a + c) array
        The coefficients of the scores, and then of the c covariates.
    product_coef : (penalties, q, products) array
    product_mean : (products,) array
        The products' means in the training rows.
    """

    to_scores: Floats
    n_multiplied: int
    linear_coef: Floats
    product_coef: Floats
    product_mean: Floats


def cross_validate_curved(spectra: Spectra, linear: Candidate) -> Candidate:
    """Cross-validate a `linear` candidate with the products of its scores, and choose a penalty."""
    sample = spectra.sample
    ncomp = max(linear.ncomp, _MIN_SCORES)

    def residuals_of(fold: Fold, k: int) -> Floats:
        model = fit_curved(spectra, linear.variant, ncomp, fold.train, k, _PENALTIES)
        rows = sample.splits.tests[k]
        regressors, products = _regressors(
            spectra, fold.train, model.to_scores, model.n_multiplied, rows
        )
        predicted = model.linear_coef @ regressors
        predicted += model.product_coef @ (products - model.product_mean[:, None])
        return np.asarray(sample.matrices.y[:, rows] - fold.train.y_mean[:, None] - predicted)

    residuals = np.concatenate(sample.map_folds(residuals_of, range(len(sample.splits))), axis=2)
    best = int((residuals**2).sum(axis=(1, 2)).argmin())
    return Candidate(linear.variant, ncomp, residuals[best].copy(), penalty=float(_PENALTIES[best]))


def fit_curved(
    spectra: Spectra,
    variant: Variant,
    ncomp: int,
    train: ScaledData,
    fold: int | None,
    penalties: Floats,
) -> CurvedModel:
    """Fit the model with each penalty to the training set of a `fold`, or to all the rows."""
    sample = spectra.sample
    rows = sample.rows if fold is None else sample.splits.train(fold)
    path = variant.path(spectra, train, ncomp, fold)
    # The path's scores have length 1, and so a standard deviation of 1 / sqrt(n).
    to_standardised = to_scores(train, path) * np.sqrt(train.n)
    n_multiplied = min(path.ncomp, _MAX_MULTIPLIED_SCORES)
    regressors, products = _regressors(spectra, train, to_standardised, n_multiplied, rows)
    product_mean = products.mean(axis=1)

    # The unpenalised regressors are removed first, by the Frisch-Waugh theorem.
    q = len(train.y)
    y = sample.matrices.y[:, rows] - train.y_mean[:, None]
    variables = np.vstack([y, products - product_mean[:, None]])
    slopes = variables @ np.linalg.pinv(regressors)
    residuals = variables - slopes @ regressors

    prior_sd = _prior_sd(path.y_loadings[:n_multiplied])
    product_coef = _ridge(residuals[q:] * prior_sd[:, None], residuals[:q], penalties) * prior_sd
    linear_coef = slopes[:q] - product_coef @ slopes[q:]
    return CurvedModel(to_standardised, n_multiplied, linear_coef, product_coef, product_mean)


def _regressors(
    spectra: Spectra, train: ScaledData, to_standardised: Floats, n_multiplied: int, rows: Ints
) -> tuple[Floats, Floats]:
    """Return the scores and any centred covariates (a + c, rows), and the scores' products."""
    data = spectra.sample.matrices
    scores = to_standardised @ (data.x[:, rows] - train.mean[: len(data.x), None])
    products = bounded_products(scores[:n_multiplied])
    if train.adjustment is None or data.covariates is None:
        return scores, products
    covariates = data.covariates[:, rows] - train.adjustment.mean[:, None]
    return np.vstack([scores, covariates]), products


def _prior_sd(y_loadings: Floats) -> Floats:
    """Return the products' prior standard deviations, from the scores' y-loadings (a, q)."""
    strengths = np.linalg.norm(y_loadings, axis=1)
    shares = strengths / strengths.sum()
    first, second = np.triu_indices(len(shares))
    # A product of two different scores stands for both of their orders.
    n_orders = np.where(first == second, 1, 2)
    return np.sqrt(n_orders * shares[first] * shares[second])


def _ridge(x: Floats, y: Floats, penalties: Floats) -> Floats:
    """Return the ridge coefficients (penalties, q, k) of centred `y` (q, n) on `x` (k, n)."""
    eigenvalues, eigenvectors = np.linalg.eigh(x @ x.T)
    rotated = y @ x.T @ eigenvectors
    shrunken = rotated / (np.maximum(eigenvalues, 0) + penalties[:, None, None])
    return np.asarray(shrunken @ eigenvectors.T)
