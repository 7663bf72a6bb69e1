"""The interface that every selection method follows.

A `Procedure` is a method together with its options, such as the Lasso with the one-standard-error
rule. Its ``fit`` is given a `Sample`, which holds training rows and their cross-validation folds.
It returns a `Fit`, which holds the coefficients, the selected terms and the cross-validated errors.

A procedure does all its tuning inside ``fit``, and sees no other rows. So nested cross-validation
can estimate its error without bias from tuning, simply by calling ``fit`` on each training set.
"""

from dataclasses import dataclass, field
from typing import Protocol, cast

from plsformula.methods.sample import Sample
from plsformula.methods.tuning import TuningCurve
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.link import IDENTITY, Link
from plsformula.numerics.types import Bools


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, and how it was tuned.

    Attributes
    ----------
    linear : LinearModel
        The coefficients, with any columns that the fit derived (see `expansion`).
    support : (terms,) bool array
        The terms that the model uses, directly or through a derived column.
    curve : TuningCurve or None
        The cross-validated errors of the candidate models, if there were folds.
    chosen : int
        This model's position on that curve.
    link : Link
        What turns its scores into predictions. By default they are the predictions.
    """

    linear: LinearModel
    support: Bools
    curve: TuningCurve | None
    chosen: int
    link: Link = field(default=IDENTITY, kw_only=True)

    def shortlist(self, terms: Terms) -> Bools:
        """Return the terms that the method calls important. Unless it says more, all it uses."""
        return self.support


class Procedure(Protocol):
    """Everything that is done to get from training rows to a model, tuning included."""

    @property
    def tunes(self) -> bool:
        """Whether a value is left for cross-validation to choose."""

    def fit(self, sample: Sample) -> Fit:
        """Tune and fit on the sample."""


def fit_only(procedure: Procedure, sample: Sample) -> Fit:
    """Fit, skipping cross-validation that would only report an error and choose nothing."""
    return procedure.fit(sample if procedure.tunes else sample.without_folds)


def reselect(procedure: Procedure, sample: Sample, fit: Fit) -> Bools:
    """Return the shortlist on other rows, at the tuning values of `fit` if the method allows.

    Such a method has its own ``reselect(sample, fit)``, which is given no folds.
    """
    if own_reselect := getattr(procedure, "reselect", None):
        return cast(Bools, own_reselect(sample.without_folds, fit))
    return fit_only(procedure, sample).shortlist(sample.matrices.terms)
