"""The public methods that save and adapt a model, the function that loads one, and its class.

The file's format is in `plsformula.saving`. The methods that predict are inherited from
`models.prediction`, as they are by a fresh result.
"""

import warnings
from collections.abc import Hashable
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from plsformula import words
from plsformula.analysis.adaptation.adapted import Adapted
from plsformula.analysis.adaptation.correction import correct
from plsformula.analysis.adaptation.standardising import standardise
from plsformula.design.predictor import NewRows, Predictor
from plsformula.design.uncertainty import PredictionUncertainty
from plsformula.errors import OptionError, PredictionWarning
from plsformula.models.prediction import PredictionMixin
from plsformula.numerics.types import reciprocal
from plsformula.report.methods import saved as report
from plsformula.report.prediction import adaptation
from plsformula.report.render.files import check_replaceable, write_atomically
from plsformula.report.render.summary import Summary
from plsformula.saving import file, models, schema
from plsformula.version import __version__


def load(path: str | PathLike[str]) -> "SavedModel":
    """Read a model that ``save`` wrote. Nothing is run but the formula's functions and arithmetic.

    Parameters
    ----------
    path : path
        The model's JSON file.

    Returns
    -------
    SavedModel

    Raises
    ------
    ModelFileError
        If the file is not a saved model, is damaged or too large, or comes from a later release.
    """
    about, predictor, uncertainty = models.load(Path(path))
    return SavedModel(about, predictor, uncertainty)


def check_model_path(path: Path) -> None:
    """Raise `OptionError` if `path` cannot be written, or is a file other than a saved model."""
    check_replaceable(path, f'"{file.FORMAT}"', "a saved model")


def today() -> str:
    """Return the date, as a model file has it."""
    return datetime.now(UTC).date().isoformat()


class PortableMixin(PredictionMixin):
    """The methods that take a model elsewhere: to a file, or to another instrument."""

    @property
    def _about(self) -> schema.About:
        """Where the model came from."""
        raise NotImplementedError

    def save(self, path: str | PathLike[str], *, source: str | None = None) -> None:
        """Write the model to a JSON file, without the training rows. `plsformula.load` reads it.

        Parameters
        ----------
        path : path
            The file is written whole or not at all. An existing file is replaced only if it is a
            saved model.
        source : str, optional
            Where the training data came from, to be shown in the saved model's summary.

        Raises
        ------
        FormulaError
            If the formula needs more than arithmetic and the functions that plsformula provides.
        OptionError
            If `path` cannot be written, or is a file other than a saved model.
        """
        models.check_savable(self._predictor)
        check_model_path(Path(path))
        write_atomically({path: self.to_json(source=source)})

    def to_json(self, *, source: str | None = None) -> str:
        """Return the text that `save` writes."""
        models.check_savable(self._predictor)
        about = replace(self._about, plsformula=__version__, saved=today())
        if source is not None:
            about = replace(about, source=str(source))
        return models.to_text(about, self._predictor, self._uncertainty)

    def adapt(self, data: Any, master: Any = None) -> "SavedModel":
        """Return a new model for another instrument, or for a sensor that has drifted.

        Parameters
        ----------
        data : DataFrame
            A few samples, as they are measured now. Without `master` they need reference values of
            the response. Those correct the bias and, if it is clearly off, the slope.
        master : DataFrame, optional
            The same samples on the instrument that the model was made on. The new model then
            standardises spectra (piecewise direct standardisation), and no reference value is used.
            Rows are paired by a column or an index that names them, or else in their order.

        Returns
        -------
        SavedModel
            Its `performance` and its intervals include the error of the adaptation, which is
            measured by leaving out each sample in turn. This model is not changed.

        Warns
        -----
        PredictionWarning
            If a sample is left out, because its error is far beyond the others'.
        """
        adapted: Adapted
        if master is None:
            adapted = correct(self._predictor, self._uncertainty, data)
            sentences = adaptation.about_correction(adapted)
        else:
            adapted = standardise(self._predictor, self._uncertainty, data, master)
            sentences = adaptation.about_standardisation(adapted)
        for sentence in adaptation.about_outliers(adapted):
            warnings.warn(sentence, PredictionWarning, stacklevel=2)
        about = replace(
            self._about,
            plsformula=__version__,
            saved=today(),
            folds=words.count(adapted.n_standards, "standard"),
            notes=(*self._about.notes, *sentences),
        )
        return SavedModel(about, adapted.predictor, adapted.uncertainty)


class SavedModel(PortableMixin):
    """A model without its training rows, from `load` or from ``adapt``."""

    def __init__(
        self, about: schema.About, predictor: Predictor, uncertainty: PredictionUncertainty
    ) -> None:
        self._origin = about
        self._predictor = predictor
        self._uncertainty = uncertainty

    def __repr__(self) -> str:
        responses = ", ".join(repr(name) for name in self._predictor.response.variables)
        return f"<SavedModel of {responses}: {self._about.title}, {len(self.selected)} terms>"

    @property
    def _about(self) -> schema.About:
        return self._origin

    @property
    def performance(self) -> pd.Series:
        """The error to expect: the `rmse` and its `se` or, for classes, `balanced_accuracy`.

        With several responses it is a DataFrame, with a column for each.
        """
        response = self._predictor.response
        errors = self._uncertainty.cv_errors
        if response.family.has_classes:
            return pd.Series({"balanced_accuracy": 1 - errors[0].loss, "se": errors[0].se})
        rmse = np.sqrt([error.loss for error in errors])
        # The standard error of a square root, by the delta method.
        se = np.array([error.se for error in errors]) * reciprocal(2 * rmse)
        return response.label(np.column_stack([rmse, se]), pd.Index(["rmse", "se"]))

    @property
    def method(self) -> str:
        """The method's name, as `VariableSelection` knows it."""
        return self._about.method

    @property
    def formula(self) -> str | None:
        """The formula, if the model was built from one."""
        return self._about.formula

    @property
    def params(self) -> pd.Series:
        """The coefficients of ``Intercept``, the candidates and covariates, in original units."""
        return self._predictor.params

    @property
    def selected(self) -> list[Hashable]:
        """The names of the terms in the model, in the formula's order."""
        names = self._predictor.design.term_names
        n_candidates = len(names) - self._predictor.n_covariates  # The covariates come last.
        is_selected = self._predictor.support[:n_candidates]
        return [names[t] for t in np.flatnonzero(is_selected)]

    @property
    def inputs(self) -> list[str]:
        """The columns that a table must have to be predicted."""
        return self._predictor.inputs(self._predictor.support)

    @property
    def predictor(self) -> Predictor:
        """The record of the formula and the coefficients."""
        return self._predictor

    def summary(self, max_rows: int | None = 20) -> Summary:
        """Return where the model came from, its held-out error, and its columns' ranges.

        Parameters
        ----------
        max_rows : int or None
            The most columns to list. The rest are counted.

        Returns
        -------
        Summary
        """
        return report.summarise(self._about, self._predictor, self._uncertainty, max_rows)

    def _read_rows(self, data: Any, strict: bool) -> NewRows:
        if data is None:
            raise OptionError("A saved model holds no training rows. Give the rows to predict.")
        return self._predictor.read(data, strict)
