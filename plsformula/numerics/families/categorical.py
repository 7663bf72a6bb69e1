"""The binomial and multinomial families with the logit link: logistic regression.

See McCullagh and Nelder (1989), Generalized Linear Models, chapters 4 and 5. `classes` describes
how the response is coded.

A row is given the class whose probability is the largest multiple of that class's share of the
training rows. That is Bayes' rule for the balanced accuracy, the mean over the classes of the
share of their rows that is found.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr, expit

from plsformula.numerics.families import classes
from plsformula.numerics.families.auc_interval import auc_interval
from plsformula.numerics.families.base import Family
from plsformula.numerics.families.predictions import Predictions
from plsformula.numerics.kernels import likelihood
from plsformula.numerics.types import Floats, Ints

#: A least-squares score of a 0/1 response errs by 1 in any misclassified row, and by somewhat more
#: in a row that is far into its class. Only a residual beyond this marks an outlier.
_ORDINARY_RESIDUAL = 2.0


class Categorical(Family):
    """What the families of two classes and of more have in common."""

    has_classes = True
    ratio_name = "odds_ratio"
    criterion = ("log_loss", "log_loss_se")
    headline_metrics = ("auc", "balanced_accuracy")

    def link(self, mean: Floats) -> Floats:
        """Return the log odds (q,) that give the coded response this `mean` (q,)."""
        return classes.null_log_odds(mean)

    def variance(self, mean: Floats) -> Floats:
        """Return p (1 - p)."""
        return mean * (1 - mean)

    def variance_derivative(self, mean: Floats) -> Floats:
        """Return 1 - 2 p."""
        return 1 - 2 * mean

    def decision_shares(self, mean: Floats, n: int) -> Floats:
        """Return the classes' shares of the rows, with that of a rare class raised."""
        return classes.decision_shares(mean, n)

    def predictions(self, eta: Floats, shares: Floats, scores: Floats | None = None) -> Predictions:
        """Return the probabilities at the log odds `eta`, and the class that each row is given."""
        q = len(eta)
        probabilities = classes.probabilities(eta)
        balanced = classes.balanced_probabilities(probabilities, shares)

        # argmax takes the first of equals, so this order gives a tie to the commoner class.
        commonest_first = np.argsort(-shares.round(10), kind="stable")
        chosen = commonest_first[balanced[commonest_first].argmax(axis=0)]
        return Predictions(
            scores=eta if scores is None else scores,
            fitted=probabilities[-q:] if scores is None else scores,
            coded=np.where(np.isnan(eta), np.nan, classes.indicators(chosen, q)),
            probabilities=probabilities,
            balanced_probabilities=balanced,
        )

    def strata(self, y: Floats) -> Ints:
        """Return each row's class."""
        return classes.class_codes(y)

    def tuning_losses(self, y: Floats, eta: Floats) -> Floats:
        """Return minus the log probability of each row's class, bounded as in glmnet."""
        return classes.log_losses(classes.probabilities(eta), classes.class_codes(y))

    def null_loss(self, y: Floats) -> float:
        """Return the entropy of the classes' shares."""
        return float(entr(classes.class_shares(y.mean(axis=1))).sum())

    def metrics_by_row(self, y: Floats, predictions: Predictions) -> dict[str, Floats]:
        """Return the log loss."""
        return {"log_loss": classes.log_losses(predictions.probabilities, classes.class_codes(y))}

    def prediction_losses(self, y: Floats, predictions: Predictions) -> Floats:
        """Charge for each wrong class, so that the mean charge is 1 less the balanced accuracy."""
        return -_balanced_hits(y, predictions, offset=-1.0)[None]

    def negligible_loss(self, sd: float, n: int) -> float:
        """Return the loss of one wrong class among the `n` rows."""
        return 1 / n

    def negligible_residual(self, y: Floats) -> Floats:
        """Return `_ORDINARY_RESIDUAL` for every column of the coding."""
        return np.full((len(y), 1), _ORDINARY_RESIDUAL)

    def gain_over_baseline(
        self,
        y: Floats,
        predictions: Predictions,
        baselines: Sequence[Floats],
        weights: Floats,
        has_covariates: bool,
    ) -> tuple[float, Floats]:
        """Compare with the covariates alone by log loss, or else with guessing by accuracy."""
        if has_covariates:
            return _gain_in_log_loss(y, predictions, baselines)
        return _gain_in_balanced_accuracy(y, predictions)

    def test_metrics(
        self, y: Floats, predictions: Predictions, half_widths: Floats
    ) -> dict[str, float]:
        """Return the accuracies, and the mean AUC of each class against the rest."""
        observed = classes.class_codes(y)
        present = np.unique(observed)
        areas = [classes.auc(predictions.balanced_probabilities[k], observed == k) for k in present]
        balanced_accuracy = _balanced_hits(y, predictions).mean() if len(present) > 1 else np.nan
        return {
            "n": len(observed),
            "accuracy": np.mean(classes.class_codes(predictions.coded) == observed),
            "balanced_accuracy": balanced_accuracy,
            "auc": float(np.mean(areas)),
            **self.further_metrics(y, predictions, clusters=np.arange(len(observed))),
        }


class Binomial(Categorical):
    """Two classes, coded 0 and 1."""

    name = "binomial"
    code = likelihood.BINOMIAL

    def mean(self, eta: Floats) -> Floats:
        """Return the probability of the class coded 1."""
        return np.asarray(expit(eta))

    def unit_deviances(self, y: Floats, eta: Floats) -> Floats:
        """Return minus twice the log probability of the observed class."""
        log_odds_of_other_class = (1 - 2 * y) * eta
        return 2 * classes.log_one_plus_exp(log_odds_of_other_class)

    def working_weights(self, eta: Floats) -> Floats:
        """Return p (1 - p), in a form that stays above 0 where p rounds to 1."""
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / (1 + odds) ** 2)

    def further_metrics(
        self, y: Floats, predictions: Predictions, clusters: Ints
    ) -> dict[str, float]:
        """Return the 95% interval of the AUC, the sensitivity and the specificity."""
        observed = classes.class_codes(y)
        lower, upper = auc_interval(predictions.balanced_probabilities[1], observed == 1, clusters)
        counts = classes.confusion(observed, classes.class_codes(predictions.coded), 2)
        with np.errstate(invalid="ignore"):  # A class without rows has no rate.
            specificity, sensitivity = counts.diagonal() / counts.sum(axis=1)
        return {
            "auc_lower": lower,
            "auc_upper": upper,
            "sensitivity": sensitivity,
            "specificity": specificity,
        }


class Multinomial(Categorical):
    """Three classes or more, each with its own indicator and its own log odds."""

    name = "multinomial"
    code = likelihood.MULTINOMIAL

    def mean(self, eta: Floats) -> Floats:
        """Return the probability of each class."""
        return classes.probabilities(eta)

    def unit_deviances(self, y: Floats, eta: Floats) -> Floats:
        """Return minus twice the log probability of the observed class, (1, n)."""
        return 2 * (classes.log_normaliser(eta) - (y * eta).sum(axis=0))

    def marginal(self) -> Family:
        """Return the binomial family: one class against the rest."""
        return BINOMIAL


BINOMIAL = Binomial()
MULTINOMIAL = Multinomial()


def family_of_classes(q: int) -> Categorical:
    """Return the family of classes that are coded by `q` columns."""
    return BINOMIAL if q == 1 else MULTINOMIAL


def _gain_in_log_loss(
    y: Floats, predictions: Predictions, baselines: Sequence[Floats]
) -> tuple[float, Floats]:
    """Return the fall in log loss from the best baseline, and each row's deviation from it."""
    observed = classes.class_codes(y)

    def losses_of(mean: Floats) -> Floats:
        of_every_class = np.vstack([1 - mean, mean]) if len(y) == 1 else mean
        by_row = np.broadcast_to(of_every_class, predictions.probabilities.shape)
        return classes.log_losses(by_row, observed)

    baseline_losses = min(map(losses_of, baselines), key=np.sum)
    gains = baseline_losses - classes.log_losses(predictions.probabilities, observed)
    return float(gains.mean()), gains - gains.mean()


def _gain_in_balanced_accuracy(y: Floats, predictions: Predictions) -> tuple[float, Floats]:
    """Return the balanced accuracy less that of guessing, and each row's share in it.

    The shares are not centred, so they give the standard error under guessing, as in a score test.
    Centred, a small class with all its rows right would look certain. A rare class would swamp that
    standard error, so its rows, and those that were given its label, are not counted.
    """
    observed = classes.class_codes(y)
    predicted = classes.class_codes(predictions.coded)
    rare = classes.rare_classes(observed)
    counted = ~(np.isin(observed, rare) | np.isin(predicted, rare))
    gains = np.zeros(len(observed))
    if counted.any():
        by_guessing = 1 / (len(predictions.probabilities) - len(rare))
        gains[counted] = _balanced_hits(y[:, counted], predictions.take(counted), -by_guessing)
    return float(gains.mean()), gains


def _balanced_hits(y: Floats, predictions: Predictions, offset: float = 0.0) -> Floats:
    """Return a value for each row, whose mean is the balanced accuracy plus the `offset`."""
    observed = classes.class_codes(y)
    shares = np.bincount(observed) / len(observed)
    is_hit = classes.class_codes(predictions.coded) == observed
    return np.asarray((is_hit + offset) / (shares[observed] * np.count_nonzero(shares)))
