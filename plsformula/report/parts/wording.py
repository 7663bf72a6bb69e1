"""The words of a summary that depend on whether the response holds numbers, counts or classes.

Summaries and pages ask `wording_of` a response for these, so that a new family is worded in one
place. Until it has a class here, it is spoken of as a numeric response.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from plsformula import words
from plsformula.design.matrix.classes import ManyClasses, TwoClasses
from plsformula.design.matrix.counts import Counts, LogRate
from plsformula.design.matrix.response import MultipleResponses, Response

#: The level of the tests of a test set's bias and slope, which is that of ISO 12099.
_SIGNIFICANCE = 0.05
#: A coverage of the 95% intervals is worth a mention below this,
_POOR_COVERAGE = 0.85
#: if it is also this many standard errors from what is expected.
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Metric:
    """A held-out metric that summaries show: its `name` in tables, its `title`, and its format."""

    name: str
    title: str
    write: Callable[[float], str]


_METRICS = {
    metric.name: metric
    for metric in (
        Metric("q2", "Q2", words.fixed),
        Metric("auc", "AUC", "{:.2f}".format),
        Metric("balanced_accuracy", "balanced accuracy", "{:.0%}".format),
    )
}


@dataclass(frozen=True)
class Wording:
    """The words for a `response` that is one numeric variable."""

    response: Response

    #: The title of a summary of PLS.
    pls_title: ClassVar[str] = "PLS Regression"
    #: The title of a summary of the Lasso.
    lasso_title: ClassVar[str] = "Lasso Regression"
    #: The title of a comparison's table of coefficients.
    coefficients_title: ClassVar[str] = "Standardized coefficients"
    #: What the sum of a model's terms is called.
    score_noun: ClassVar[str] = "prediction"
    #: The name of a permutation test's statistic, the share of the loss that is saved.
    loss_saved: ClassVar[str] = "Q2"
    #: What a page must add about reading the equation.
    equation_notes: ClassVar[tuple[str, ...]] = ()

    # These are used only for a fit by maximum likelihood.
    #: The units of its coefficients.
    link_scale: ClassVar[str] = "units of the link"
    #: The heading of exp(coefficient).
    ratio_title: ClassVar[str] = "Ratio"
    #: A sentence that says that it is not least squares.
    how_fitted: ClassVar[str] = "This response is fitted by maximum likelihood."
    #: Why its likelihood may have no maximum.
    separation: ClassVar[str] = (
        "These terms fit some rows exactly only with an infinite coefficient"
    )

    @property
    def likelihood_name(self) -> str:
        """The adjective for a regression that is fitted by likelihood, such as "Logistic"."""
        return self.response.family.name.title()

    @property
    def elastic_net_title(self) -> str:
        """The title of a summary of the elastic net."""
        return self.lasso_title.replace("Lasso", "Elastic Net")

    @property
    def tests_title(self) -> str:
        """The title of a table of the coefficients' tests."""
        return "Tests of the final model"

    @property
    def metrics(self) -> list[Metric]:
        """The held-out metrics that a summary shows beside the error."""
        return [_METRICS[name] for name in self.response.family.headline_metrics]

    def null_model(self, baseline: str) -> str:
        """Name what a model without covariates must beat, given the usual words for it."""
        return baseline

    def directions(self, column: int = 0) -> tuple[str, str, str]:
        """Return the words for what a predictor moves in one column, and for up and for down."""
        return "the response", "higher", "lower"

    def notes(self, standardised: bool) -> list[str]:
        """Explain how the response is coded or pooled. Pooled responses may be `standardised`."""
        return []

    def effect_notes(self) -> list[str]:
        """Explain what the drivers' effects are effects on, unless that is the response itself."""
        return []

    def brief(self, errors: Mapping[str, float]) -> str:
        """Give the held-out metrics that a sentence has room for."""
        decimals = 2 if errors["q2"] < 0.99 else 4
        return f"Q2 = {errors['q2']:.{decimals}f}"

    def how_well(self, errors: Mapping[str, float], sd: float) -> str:
        """Finish a sentence on how well a model predicted a response of standard deviation `sd`."""
        sizes = np.array([errors["rmse"], sd])
        error, spread = (words.number(size, 3) for size in sizes)
        if original := self.response.back_transform(0):
            _, inverse = original
            is_logarithm = inverse(np.zeros(1))[0] == 1
            if is_logarithm:
                error, spread = (f"a factor of {words.number(size, 3)}" for size in inverse(sizes))
        name = str(self.response.names[0]).strip()
        return (
            f"{_explained(errors)} in {name}. It was typically off by {error}, where guessing the "
            f"average would be off by {spread}."
        )

    def loss_in_words(self, loss: float) -> str:
        """Write a mean of `Family.prediction_losses` as the metric that a reader knows."""
        return f"an RMSE of {words.number(np.sqrt(loss), 3)}"

    def shortcomings(self, metrics: Mapping[str, float]) -> list[str]:
        """Say what `Family.test_metrics` show to be wrong, whatever error was expected."""
        n = metrics["n"]
        faults = []
        if metrics["q2"] <= 0:
            faults.append("is predicted no better than by the test rows' own mean")

        bias = metrics["bias"]
        if metrics["bias_p"] < _SIGNIFICANCE:
            direction = "high" if bias > 0 else "low"
            faults.append(f"is predicted {words.number(abs(bias), 3)} too {direction} on average")

        slope = metrics["slope"]
        if metrics["slope_p"] < _SIGNIFICANCE:
            faults.append(f"has a slope of {words.number(slope, 3)} on its predictions, not 1")

        coverage = metrics["coverage"]
        coverage_se = np.sqrt(0.95 * 0.05 / n)
        if coverage < min(_POOR_COVERAGE, 0.95 - _STANDARD_ERRORS * coverage_se):
            faults.append(f"is inside only {coverage:.0%} of its 95% intervals")
        return faults


class _SeveralResponses(Wording):
    coefficients_title = "Standardized coefficients, the largest over the responses"

    def notes(self, standardised: bool) -> list[str]:
        unit = ", each in units of its standard deviation" if standardised else ""
        return [f"VIP and errors are pooled over the responses{unit}."]

    def how_well(self, errors: Mapping[str, float], sd: float) -> str:
        return f"{_explained(errors)}, pooled over the responses."


class _Counts(Wording):
    lasso_title = "Poisson Lasso"
    coefficients_title = "Log rate ratio per standard deviation"
    score_noun = "logarithm of the prediction"
    loss_saved = "Deviance saved"
    how_fitted = "Counts are fitted by Poisson regression."
    separation = "These terms pick out some rows that have only zeros"
    link_scale = "log rate"
    ratio_title = "Rate ratio"


class _LogRate(Wording):
    def effect_notes(self) -> list[str]:
        return [f"Changes per unit are in the {self.response.names[0]}: 0.1 is about 10% more."]


class _Classes(Wording):
    pls_title = "PLS Discriminant Analysis"
    lasso_title = "Logistic Lasso"
    coefficients_title = "Log odds per standard deviation"
    score_noun = "score"
    loss_saved = "Log loss saved"
    how_fitted = "Classes are fitted by logistic regression."
    separation = "These terms separate the classes, or part of them"
    link_scale = "log odds"
    ratio_title = "Odds ratio"

    @property
    def likelihood_name(self) -> str:
        return "Logistic"

    def null_model(self, baseline: str) -> str:
        return "guessing"

    def brief(self, errors: Mapping[str, float]) -> str:
        return ", ".join(f"{f.title} {f.write(errors[f.name])}" for f in self.metrics)

    def how_well(self, errors: Mapping[str, float], sd: float) -> str:
        interval = ""
        if "auc_lower" in errors:
            interval = f" (95% interval {errors['auc_lower']:.2f} to {errors['auc_upper']:.2f})"
        return (
            f"found on average {errors['balanced_accuracy']:.0%} of each class (its balanced "
            f"accuracy), where guessing gives {1 / len(self.response.levels):.0%}. "
            f"Its AUC was {errors['auc']:.2f}{interval}."
        )

    def loss_in_words(self, loss: float) -> str:
        return f"a balanced accuracy of {1 - loss:.0%}"

    def shortcomings(self, metrics: Mapping[str, float]) -> list[str]:
        if metrics["balanced_accuracy"] <= 1 / len(self.response.levels):
            return ["is classed no better than by guessing"]
        return []


class _TwoClasses(_Classes):
    @property
    def tests_title(self) -> str:
        return f'{super().tests_title}, for class "{self.response.levels[1]}"'

    def effect_notes(self) -> list[str]:
        first, second = self.response.levels
        return [
            f"Effects are on the probability of {second}, so a negative one makes {first} likelier."
        ]

    def notes(self, standardised: bool) -> list[str]:
        other, positive = self.response.levels
        return [
            f"The positive class is {positive}: a positive coefficient or effect makes it "
            f"likelier. For the other direction, give positive={other!r}."
        ]

    def brief(self, errors: Mapping[str, float]) -> str:
        auc, lower, upper = (f"{errors[name]:.2f}" for name in ("auc", "auc_lower", "auc_upper"))
        return f"AUC {auc} [{lower}, {upper}], balanced accuracy {errors['balanced_accuracy']:.0%}"

    def directions(self, column: int = 0) -> tuple[str, str, str]:
        return str(self.response.levels[1]), "likelier", "less likely"


class _ManyClasses(_Classes):
    equation_notes = ("A row gets the class whose line is the largest.",)

    def notes(self, standardised: bool) -> list[str]:
        return ["Each class is set against the rest. VIP and AUC are pooled over the classes."]

    def directions(self, column: int = 0) -> tuple[str, str, str]:
        return str(self.response.levels[column]), "likelier", "less likely"


_BY_KIND: dict[type[Response], type[Wording]] = {
    MultipleResponses: _SeveralResponses,
    Counts: _Counts,
    LogRate: _LogRate,
    TwoClasses: _TwoClasses,
    ManyClasses: _ManyClasses,
}


def wording_of(response: Response) -> Wording:
    """Return the words for a response."""
    return _BY_KIND.get(type(response), Wording)(response)


def _explained(errors: Mapping[str, float]) -> str:
    # Rounding down keeps a Q2 of 0.9996 from being printed as 100%.
    return f"explained {np.floor(1000 * errors['q2']) / 10:g}% of the variation"
