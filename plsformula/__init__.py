"""Of many correlated predictors, which few really drive the response?"""

from importlib.metadata import version

from plsformula import r
from plsformula.errors import DataError, FormulaError, InputError, OptionError, RUnavailableError
from plsformula.models.comparison import VariableSelection, VariableSelectionResults
from plsformula.models.lasso import Lasso, LassoResults
from plsformula.models.pls import PLS, PLSResults, PLSSelectionResults
from plsformula.models.spikeslab import SpikeSlab, SpikeSlabResults
from plsformula.models.stepwise import Stepwise, StepwiseResults

__version__ = version("plsformula")
