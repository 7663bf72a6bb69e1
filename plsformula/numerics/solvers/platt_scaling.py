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

The minimum is found by a projected Newton method with step halving. Cross-validation has many
candidate models, and all are calibrated at once: the first axis of most arrays is the model.
"""

import numpy as np

from plsformula.numerics.families.classes import (
    indicators,
    log_losses,
    log_normaliser,
    null_log_odds,
    probabilities,
)
from plsformula.numerics.types import Bools, Floats, Ints, reciprocal

#: The prior standard deviation of a slope. The score of two classes is scaled to a root mean square
#: of 1 for it.
_PRIOR_SD = 2.5
#: With this factor a discriminant score's slope has a prior standard deviation of 1. That is the
#: size of the slope itself in linear discriminant analysis.
_DISCRIMINANT_SCALE = 1 / _PRIOR_SD
#: This share of the indicators' own covariance is added to that of their residuals, so that a class
#: which is predicted exactly leaves it invertible.
_LEAST_RESIDUAL_SHARE = 0.02
#: A model has converged when its squared Newton decrement, g' inv(H) g, is at most this. That is
#: twice the fall in the objective that one more step is expected to give.
_TOLERANCE = 1e-7
#: The largest number of Newton steps.
_MAX_STEPS = 40
#: The largest number of lengths that are tried for one step, each half the one before.
_MAX_HALVINGS = 20
#: This share of the total weight is added to the Hessian's diagonal. With more than two classes it
#: is otherwise singular, since adding a constant to every intercept changes no probability.
_RIDGE = 1e-10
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
    n_chunks = min(1 + scores.size // _CHUNK_CELLS, len(scores))
    fits = [_calibrate_chunk(chunk, codes, weights) for chunk in np.array_split(scores, n_chunks)]
    params, losses = zip(*fits, strict=True)
    return np.concatenate(params), np.concatenate(losses)


def _calibrate_chunk(scores: Floats, codes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Standardise the models' scores, fit them, and return the results that `calibrate` does."""
    n_models, n_parts, q, n_rows = scores.shape
    y = indicators(codes, q)
    if q == 1:
        scaling = reciprocal(np.sqrt(scores**2 @ weights / weights.sum()))[..., None]
    else:
        scaling = _DISCRIMINANT_SCALE * _residual_precision(scores.sum(axis=1), y, weights)[:, None]
    design = np.concatenate([np.ones((n_models, 1, q, n_rows)), scaling @ scores], axis=1)
    params = _minimise(_Objective(y, weights, n_parts), design)
    losses = log_losses(probabilities(_log_odds(design, params)), codes)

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


def _log_odds(design: Floats, params: Floats) -> Floats:
    """Return the log odds (models, q, rows)."""
    return np.einsum("gfq,gfqn->gqn", params, design)


class _Objective:
    """The negative log posterior of each model's parameters, and its derivatives.

    `y` (q, rows) holds the class indicators. In the methods, `design` (models, 1 + parts, q, rows)
    is a row of ones followed by the standardised scores, `params` has shape (models, 1 + parts, q),
    and `fitted` (models, q, rows) holds the probabilities at those parameters.
    """

    def __init__(self, y: Floats, weights: Floats, n_parts: int) -> None:
        self.y = y
        self.weights = weights
        self.is_slope: Bools = np.ones((1 + n_parts, len(y)), dtype=bool)
        self.is_slope[0] = False
        self.prior_precision = np.where(self.is_slope, 1 / _PRIOR_SD**2, 0.0)

    def null_params(self, n_models: int) -> Floats:
        """Return the parameters with slopes of 0, which fit only the classes' shares."""
        params = np.zeros((n_models, *self.is_slope.shape))
        params[:, 0] = null_log_odds(self.y @ self.weights / self.weights.sum())
        return params

    def evaluate(self, design: Floats, params: Floats) -> tuple[Floats, Floats]:
        """Return the objective (models,) and the fitted probabilities."""
        log_odds = _log_odds(design, params)
        normaliser = log_normaliser(log_odds)
        observed_log_odds = np.einsum("gqn,qn->gn", log_odds, self.y)
        negative_log_likelihood = (normaliser[:, 0] - observed_log_odds) @ self.weights
        penalty = (self.prior_precision * params**2).sum(axis=(1, 2)) / 2
        return negative_log_likelihood + penalty, np.exp(log_odds - normaliser)

    def gradient(self, design: Floats, params: Floats, fitted: Floats) -> Floats:
        """Return the first derivatives, in the shape of `params`."""
        weighted_errors = (fitted - self.y) * self.weights
        return np.einsum("gfqn,gqn->gfq", design, weighted_errors) + self.prior_precision * params

    def newton_step(
        self, design: Floats, params: Floats, fitted: Floats, gradient: Floats
    ) -> Floats:
        """Return the step to subtract from `params`.

        A slope that is at 0, and that the gradient would make negative, is fixed for this step.
        """
        is_free = ~self.is_slope | (params > 0) | (gradient < 0)
        is_free = is_free.reshape(len(params), -1, 1)
        hessian = self._information(design, fitted) * is_free * is_free.mT
        hessian += np.diag(self.prior_precision.ravel() + _RIDGE * self.weights.sum())
        free_gradient = gradient.reshape(is_free.shape) * is_free
        return np.asarray(np.linalg.solve(hessian, free_gradient)).reshape(params.shape)

    def _information(self, design: Floats, fitted: Floats) -> Floats:
        """Return the Hessian of the negative log-likelihood, with the parameters flattened.

        With z the design and p the probabilities, the entry for parameters (f, c) and (h, d) is::

            sum over rows of weight * z_fc * z_hd * (p_c [c = d] - p_c p_d)
        """
        n_models, size, q, n_rows = design.shape
        z_times_p = design * fitted[:, None]
        flattened = z_times_p.reshape(n_models, -1, n_rows)
        information = -(flattened * self.weights) @ flattened.mT
        # The term p_c [c = d] has shape (models, q, size, size), and is added through a view.
        same_class = (z_times_p * self.weights).transpose(0, 2, 1, 3) @ design.transpose(0, 2, 3, 1)
        by_class = information.reshape(n_models, size, q, size, q)
        classes = np.arange(q)
        by_class[:, :, classes, :, classes] += same_class.swapaxes(0, 1)
        return np.asarray(information)


def _minimise(objective: _Objective, design: Floats) -> Floats:
    """Return the parameters (models, 1 + parts, q) that minimise each model's objective."""
    params = objective.null_params(len(design))
    values, fitted = objective.evaluate(design, params)
    # A model is set aside once it has converged. `design`, `values` and `fitted` hold only those
    # that remain, and `remaining` says where those are in `params`.
    remaining = np.arange(len(design))
    for _ in range(_MAX_STEPS):
        start = params[remaining]
        gradient = objective.gradient(design, start, fitted)
        step = objective.newton_step(design, start, fitted, gradient)
        unconverged = (step * gradient).sum(axis=(1, 2)) > _TOLERANCE
        if not unconverged.any():
            break
        remaining = remaining[unconverged]
        design = design[unconverged]
        start = start[unconverged]
        step = step[unconverged]
        fitted = fitted[unconverged]
        start_values = values[unconverged]
        values = start_values.copy()

        # Each model's step is halved until its objective does not rise.
        to_try = np.ones(len(remaining), dtype=bool)
        for halvings in range(_MAX_HALVINGS):
            proposal = start[to_try] - step[to_try] / 2**halvings
            proposal = np.where(objective.is_slope, np.maximum(proposal, 0), proposal)
            params[remaining[to_try]] = proposal
            values[to_try], fitted[to_try] = objective.evaluate(design[to_try], proposal)
            to_try = values > start_values
            if not to_try.any():
                break
    return params
