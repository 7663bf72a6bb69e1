"""How classes are coded, and the arithmetic of their probabilities.

Two classes are coded by one row (q = 1), which is 1 for the second or *positive* class. K > 2
classes have a row of indicators each (q = K). Log odds eta follow the same coding, so that

    two classes:   P(second) = exp(eta) / (1 + exp(eta))
    K classes:     P(class k) = exp(eta_k) / sum_j exp(eta_j)

The file ends with the measures of a classifier: log loss, the confusion matrix and the ROC curve.
"""

import math

import numpy as np

from plsformula.numerics.types import Bools, Floats, Ints

#: The log loss keeps probabilities this far from 0 and 1, so that no one row can decide a
#: comparison. R's glmnet uses the same bound.
LEAST_PROBABILITY = 1e-5
#: A class whose share is below this is absent, and the share is rounding error.
_ABSENT = 1e-13
#: A class with fewer rows than this is rare: it is missing from some of five test sets.
MIN_CLASS_ROWS = 5


def class_codes(y: Floats) -> Ints:
    """Return each row's class as a number from 0, given the coded response (q, n)."""
    codes = y[0] > 0.5 if len(y) == 1 else y.argmax(axis=0)
    return np.asarray(codes, dtype=np.int64)


def indicators(codes: Ints, q: int) -> Floats:
    """Return the coded response (q, n) of the given class numbers. It inverts `class_codes`."""
    coded_classes = np.arange(max(q, 2))[-q:]
    return np.asarray(codes == coded_classes[:, None], dtype=np.float64)


def is_categorical(y: Floats) -> bool:
    """Tell from its values whether a response (q, n) is two-valued, or a set of indicators."""
    low = y.min()
    high = y.max()
    if low == high or not ((y == low) | (y == high)).all():
        return False
    return len(y) == 1 or bool(((y == high).sum(axis=0) == 1).all())


def rare_classes(codes: Ints) -> Ints:
    """List the classes with too few rows to learn or to judge, if at least two others have more."""
    return np.flatnonzero(_are_rare(np.bincount(codes)))


def _are_rare(counts: Floats | Ints) -> Bools:
    # Counts that were worked out from shares are not exactly whole.
    is_rare = counts < MIN_CLASS_ROWS - 0.5
    return np.asarray(is_rare & (np.count_nonzero(~is_rare) >= 2))


def class_shares(mean: Floats) -> Floats:
    """Return every class's share of the rows, from the mean (q,) of the coded response."""
    shares = np.append(1 - mean, mean) if len(mean) == 1 else mean
    return np.where(shares > _ABSENT, shares, 0.0)


def decision_shares(mean: Floats, n: int) -> Floats:
    """Return the shares that probabilities are divided by, before the largest is picked.

    They are the classes' own shares of the `n` rows, so that a small class is found as often as a
    large one. But a rare class would then take a third of all the rows by chance, so it counts as
    having `MIN_CLASS_ROWS` rows.
    """
    shares = class_shares(mean)
    is_rare = _are_rare(n * shares) & (shares > 0)
    if not is_rare.any():
        return shares
    shares = np.where(is_rare, MIN_CLASS_ROWS / n, shares)
    return np.asarray(shares / shares.sum())


def null_log_odds(mean: Floats) -> Floats:
    """Return the log odds (q,) of a model with only an intercept, from the response's mean."""
    log_shares = np.log(np.maximum(class_shares(mean), _ABSENT))
    if len(mean) == 1:
        return log_shares[1:] - log_shares[0]
    # Adding a constant to every class changes no probability, so the mean is set to 0.
    return np.asarray(log_shares - log_shares.mean())


def log_normaliser(log_odds: Floats) -> Floats:
    """Return the log of the probabilities' denominator, (..., 1, n), for log odds (..., q, n).

    Only numbers up to 0 are exponentiated, so nothing overflows.
    """
    if log_odds.shape[-2] == 1:
        return log_one_plus_exp(log_odds)
    largest = log_odds.max(axis=-2, keepdims=True)
    return np.asarray(largest + np.log(np.exp(log_odds - largest).sum(axis=-2, keepdims=True)))


def log_one_plus_exp(values: Floats) -> Floats:
    """Return log(1 + exp(values)) without overflow."""
    return np.maximum(values, 0) + np.log1p(np.exp(-np.abs(values)))


def probabilities(log_odds: Floats) -> Floats:
    """Return the probability of every class, (..., classes, n). Two classes get a row each."""
    if log_odds.shape[-2] == 1:
        first_class = 0 * log_odds  # Unlike zeros, this keeps the NaN of a row with no prediction.
        log_odds = np.concatenate([first_class, log_odds], axis=-2)
    return np.exp(log_odds - log_normaliser(log_odds))


def balanced_probabilities(probability: Floats, shares: Floats) -> Floats:
    """Return what probabilities (classes, n) would be if the classes were equally common.

    This is Bayes' rule with the prior `shares` replaced by a uniform prior.
    """
    ratios = probability / np.where(shares > 0, shares, np.inf)[:, None]
    # Values that are equal but for rounding error should tie.
    return np.asarray((ratios / ratios.sum(axis=0)).round(10))


def log_losses(probability: Floats, codes: Ints) -> Floats:
    """Return minus the log of the `probability` (..., classes, n) of each row's observed class."""
    of_observed = probability[..., codes, np.arange(len(codes))]
    return -np.log(of_observed.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))


def confusion(observed: Ints, predicted: Ints, count: int) -> Ints:
    """Count the rows of `count` classes by observed class, down, and predicted class, across."""
    cells = observed * count + predicted
    return np.bincount(cells, minlength=count**2).reshape(count, count)


def roc(scores: Floats, members: Bools) -> tuple[Floats, Floats]:
    """Return the false and the true positive rates, as the cutoff on `scores` falls.

    `members` tells which rows belong to the positive class.
    """
    rank = np.unique(-scores, return_inverse=True)[1]
    false_positives = np.append(0, np.bincount(rank, ~members).cumsum())
    true_positives = np.append(0, np.bincount(rank, members).cumsum())
    return false_positives / false_positives[-1], true_positives / true_positives[-1]


def auc(scores: Floats, members: Bools) -> float:
    """Return the area under the ROC curve: the probability that a member outscores another row.

    A tie counts half. Without rows of both kinds the result is NaN.
    """
    if members.all() or not members.any():
        return math.nan
    false_positive_rate, true_positive_rate = roc(scores, members)
    return float(np.trapezoid(true_positive_rate, false_positive_rate))
