"""A model that has been adapted, and what becomes of its error estimate and its domain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.uncertainty import CrossValidatedError, PredictionUncertainty
from plsformula.numerics.types import Bools, Floats


@dataclass(frozen=True, eq=False)
class Adapted:
    """A new model, and the standards that it was adapted from.

    Attributes
    ----------
    predictor, uncertainty
        The two parts of the model.
    n_standards : int
        The number of samples that were used, each with all its replicates.
    index : Index
        The labels of the table's rows.
    is_outlier : (rows,) bool array
        The rows that were left out, because the old model's error in them is unlike the others'.
    """

    predictor: Predictor
    uncertainty: PredictionUncertainty
    n_standards: int
    index: pd.Index
    is_outlier: Bools


def with_errors(
    uncertainty: PredictionUncertainty, errors: Sequence[CrossValidatedError]
) -> PredictionUncertainty:
    """Give each numeric response a new mean squared error, and intervals to match.

    The standards are too few to show the shape of the errors' distribution, so that is kept.
    """
    functions = [
        function.rescaled(np.sqrt(error.loss), error.n_rows)
        for function, error in zip(uncertainty.variance_functions, errors, strict=True)
    ]
    return replace(uncertainty, variance_functions=functions, cv_errors=list(errors))


def mean_square_error(loss: float, df: float) -> CrossValidatedError:
    """Describe a mean squared error that has so many degrees of freedom."""
    return CrossValidatedError(loss, se=loss * float(np.sqrt(2 / df)), n_rows=max(round(df), 1))


def with_domain_of(
    uncertainty: PredictionUncertainty,
    predictor: Predictor,
    standards: NewRows,
    is_sound: Bools,
    recentre: bool,
) -> PredictionUncertainty:
    """Extend the domains to the sound standards. See `ApplicabilityDomain.extended_to`."""

    def usable(values: Floats) -> Floats:
        return values[:, is_sound & ~np.isnan(standards.x).any(axis=0)]

    domain = uncertainty.domain.extended_to(usable(standards.observed_x), recentre)
    spectrum_domain = uncertainty.spectrum_domain
    spectra = predictor.monitored_values(standards)
    if spectrum_domain is not None and spectra is not None:
        spectrum_domain = spectrum_domain.extended_to(usable(spectra), recentre)
    return replace(uncertainty, domain=domain, spectrum_domain=spectrum_domain)
