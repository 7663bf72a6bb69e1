"""Find which few of many correlated predictors really drive a response.

The variable selection methods are partial least squares (`PLS`), the `Lasso`, `Stepwise`
regression and a Bayesian spike-and-slab regression (`SpikeSlab`). `VariableSelection` runs and
compares them, and `Calibration` predicts from spectra. As in statsmodels, a model is built from a
formula and a table, and ``fit()`` returns its results:

>>> res = plsformula.VariableSelection.from_formula("yield ~ .", data=df).fit()
>>> print(res.summary())

`read` reads a table from a file, `join_by_time` brings a laboratory's results and a plant's log
together, and `load` reads a saved model. The submodules are `selectors`
(scikit-learn wrappers), `simulation` (data with known answers) and `r` (R's data sets).
"""

from importlib import import_module
from types import ModuleType

from plsformula import r, simulation
from plsformula.errors import (
    DataError,
    FormulaError,
    InputError,
    ModelFileError,
    OptionError,
    PredictionWarning,
    ReadingWarning,
    RUnavailableError,
)
from plsformula.files.joining.join import join_by_time
from plsformula.files.reading import read
from plsformula.models.advice import Optimum
from plsformula.models.calibration import Calibration, CalibrationResults
from plsformula.models.comparison import VariableSelection, VariableSelectionResults
from plsformula.models.lasso import Lasso, LassoResults
from plsformula.models.orthogonal import OrthogonalResults
from plsformula.models.pca import PCAResults
from plsformula.models.pls import PLS, PLSResults, PLSSelectionResults
from plsformula.models.saved import SavedModel, load
from plsformula.models.spikeslab import SpikeSlab, SpikeSlabResults
from plsformula.models.stepwise import Stepwise, StepwiseResults
from plsformula.numerics import first_use
from plsformula.report.parts.row_structure import RowStructure
from plsformula.version import __version__ as __version__

__all__ = [
    "PLS",
    "Calibration",
    "CalibrationResults",
    "DataError",
    "FormulaError",
    "InputError",
    "Lasso",
    "LassoResults",
    "ModelFileError",
    "Optimum",
    "OptionError",
    "OrthogonalResults",
    "PCAResults",
    "PLSResults",
    "PLSSelectionResults",
    "PredictionWarning",
    "RUnavailableError",
    "ReadingWarning",
    "RowStructure",
    "SavedModel",
    "SpikeSlab",
    "SpikeSlabResults",
    "Stepwise",
    "StepwiseResults",
    "VariableSelection",
    "VariableSelectionResults",
    "join_by_time",
    "load",
    "r",
    "read",
    "simulation",
]

# numba compiles the numerical code on first use after installing. This only registers a notice
# that explains the wait; nothing is compiled at import.
first_use.announce_compiling()


def __getattr__(name: str) -> ModuleType:
    """Import `selectors` only when it is first used, since scikit-learn is slow to import."""
    if name == "selectors":
        return import_module("plsformula.selectors")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
