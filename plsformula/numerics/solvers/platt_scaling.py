"""Platt scaling: class probabilities from a model's scores, by logistic regression on them.

The method is from Platt (1999), "Probabilistic outputs for support vector machines and comparisons
to regularized likelihood methods". For more than two classes it is the vector scaling of Guo,
Pleiss, Sun and Weinberger (2017), "On calibration of modern neural networks".

A model's held-out score for a class comes in one or more *parts*: that of the predictors, and that
of any covariates. Each part has its own slope, so the log odds of class c in row i are::

    eta_ci = intercept_c + sum over parts f of slope_fc * score_fci

Two classes have one such equation (q = 1), and more have one each (q = the number of classes). The
parameters minimise the weighted negative log-likelihood, with two additions of our own:

- Each slope has a normal prior, which keeps it finite where the classes do not overlap.
- No slope is below 0, as scores that point the wrong way on held-out rows do so by chance.

With more than two classes, least-squares scores can *mask* a class that lies between others
(Hastie, Tibshirani and Friedman, 2009, The Elements of Statistical Learning, section 4.2). So they
are first multiplied by the inverse covariance of the indicators' residuals. That gives the scores
of linear discriminant analysis, as in Hastie, Tibshirani and Buja (1994, Journal of the American
Statistical Association 89, 1255-1270). The residuals are of held-out rows, since those of the
training rows of a wide table are far too small.

Cross-validation has many candidate models, and the first axis of most arrays is the model. Each is
fitted by `kernels.newton`, starting from the fit of the one before, which is much like it.
"""

import numpy as np

from plsformula.numerics.families.categorical import family_of_classes
from plsformula.numerics.families.classes import indicators, log_losses, null_log_odds
from plsformula.numerics.kernels import newton
from plsformula.numerics.types import Floats, Ints, reciprocal
from plsformula.progress import raise_if_cancelled

#: The prior standard deviation of a slope. The score of two classes is scaled to a root mean square
#: of 1 for it.
_PRIOR_SD = 2.5
#: With this factor a discriminant score's slope has a prior standard deviation of 1. That is the
#: size of the slope itself in linear discriminant analysis.
_DISCRIMINANT_SCALE = 1 / _PRIOR_SD
#: This share of the indicators' own covariance is added to that of their residuals, so that a class
#: which is predicted exactly leaves it invertible.
_LEAST_RESIDUAL_SHARE = 0.02
#: Newton's method stops after a step that was to gain less than this. Equal models must then have
#: losses that tie, whichever fit they started from.
_TOLERANCE = 1e-11
#: The largest number of Newton steps.
_MAX_STEPS = 100
#: The share by which the Hessian's diagonal is raised. With more than two classes it is otherwise
#: singular, since adding a constant to every intercept changes no probability.
_DAMPING = 1e-10
#: Models are calibrated in chunks of about this many scores, to limit the temporary arrays.
_CHUNK_CELLS = 1 << 18


def calibrate(scores: Floats, codes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Fit the log odds of the classes to the scores of each of the given models.

    Parameters
    ----------
    scores : (models, parts, q, rows) array
        The held-out scores.
    codes : (rows,) int array
        Each row's class, numbered from 0.
    weights : (rows,) array
        Each row's weight in the likelihood.

    Returns
    -------
    params : (models, 1 + parts * q, q) array
        The intercepts, followed by the slopes of each part's scores. Each column is one equation.
    losses : (models, rows) array
        The log loss of each row under the calibrated probabilities.
    """
    # A model with more components than columns is the same as the one before it.
    is_new = np.append(True, (scores[1:] != scores[:-1]).any(axis=(1, 2, 3)))
    distinct = np.flatnonzero(is_new)
    n_chunks = min(1 + len(distinct) * scores[0].size // _CHUNK_CELLS, len(distinct))
    chunks = np.array_split(distinct, n_chunks)
    params, losses = zip(
        *(_calibrate_chunk(scores[chunk], codes, weights) for chunk in chunks), strict=True
    )
    among_distinct = is_new.cumsum() - 1
    return np.concatenate(params)[among_distinct], np.concatenate(losses)[among_distinct]


def _calibrate_chunk(scores: Floats, codes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Standardise the models' scores, fit them, and return the results that `calibrate` does."""
    n_models, n_parts, q, n_rows = scores.shape
    y = indicators(codes, q)
    if q == 1:
        scaling = reciprocal(np.sqrt(scores**2 @ weights / weights.sum()))[..., None]
    else:
        scaling = _DISCRIMINANT_SCALE * _residual_precision(scores.sum(axis=1), y, weights)[:, None]
    design = np.ones((n_models, q, 1 + n_parts, n_rows))
    design[:, :, 1:] = (scaling @ scores).swapaxes(1, 2)
    params, mean = _minimise(design, y, weights)
    probabilities = np.concatenate([1 - mean, mean], axis=1) if q == 1 else mean
    losses = log_losses(probabilities, codes)

    # The slopes are returned for the scores as they were given. Each `scaling` is symmetric.
    slopes = (scaling * params[:, 1:, None]).reshape(n_models, n_parts * q, q)
    return np.concatenate([params[:, :1], slopes], axis=1), losses


def _residual_precision(scores: Floats, y: Floats, weights: Floats) -> Floats:
    """Return the inverse covariances (models, q, q) of `y` (q, rows) about centred `scores`."""
    shares = weights / weights.sum()
    centred = y - (y @ shares)[:, None]
    residuals = centred - scores
    covariance = (residuals * shares) @ residuals.mT
    covariance += _LEAST_RESIDUAL_SHARE * (centred * shares) @ centred.T
    # The indicators sum to 1, so only the contrasts between classes have a variance to invert.
    to_contrasts = np.eye(len(y)) - 1 / len(y)
    return np.asarray(np.linalg.pinv(to_contrasts @ covariance @ to_contrasts, 1e-10, True))


def _minimise(design: Floats, y: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Fit each model, whose `design` (models, q, 1 + parts, rows) has ones and then its scores.

    Returns
    -------
    params : (models, 1 + parts, q) array
    mean : (models, q, rows) array
        The fitted probabilities of the coded classes `y`.
    """
    raise_if_cancelled()
    n_models, q, size, n_rows = design.shape
    is_slope = np.tile(np.arange(size) > 0, q)
    intercepts = null_log_odds(y @ weights / weights.sum())
    designs = design.reshape(n_models, q * size, n_rows)
    coefs = newton.Coefficients(
        x=designs[0],
        response=np.arange(q).repeat(size),
        value=np.where(is_slope, 0.0, intercepts.repeat(size)),
        l1=np.zeros(q * size),
        l2=is_slope / _PRIOR_SD**2,
        is_nonnegative=is_slope,
    )
    likelihood = family_of_classes(q).likelihood(y)._replace(weights=weights.astype(np.float64))
    values = np.empty((n_models, q * size))
    mean = np.empty((n_models, q, n_rows))
    work = newton.empty_workspace(q * size, q, n_rows)
    settings = newton.Settings(_DAMPING, _TOLERANCE, _MAX_STEPS)
    newton.fit_each(likelihood, designs, coefs, np.empty(y.shape), work, settings, values, mean)
    return values.reshape(n_models, q, size).swapaxes(1, 2), mean
