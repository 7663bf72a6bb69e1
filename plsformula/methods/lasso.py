"""The Lasso, with its bound tuned."""

from dataclasses import dataclass, replace

import numpy as np

from plsformula.core.arrays import Floats
from plsformula.core.lars import LassoPath, lasso_path
from plsformula.core.scaling import Fold, Training
from plsformula.errors import OptionError
from plsformula.methods.base import Fit, check_choice, check_number
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import RULES, Curve

#: The fractions that cross-validation tries, as in R's cv.lars.
FRACTIONS = np.linspace(0, 1, 100)
#: The most that one step may add to the standardised coefficients' L1 norm.
_COARSE_STEP = 0.5


@dataclass(frozen=True, eq=False)
class LassoFit(Fit):
    """A point on a Lasso path."""

    path: LassoPath
    fraction: float
    lambda_: float


@dataclass(frozen=True)
class LassoProcedure:
    """Options of the Lasso. See `plsformula.Lasso.fit`."""

    fraction: float | None = None
    lambda_: float | None = None
    rule: str = "min"

    def __post_init__(self) -> None:
        check_number("fraction", self.fraction, 0, 1)
        check_number("lambda_", self.lambda_, 0)
        check_choice("rule", self.rule, RULES)
        if self.fraction is not None and self.lambda_ is not None:
            raise OptionError("fraction and lambda_ set the same bound. Give only one of them.")

    @property
    def tunes(self) -> bool:
        """Whether the bound is left to choose."""
        return self.fraction is None and self.lambda_ is None

    def fit(self, sample: Sample) -> LassoFit:
        """Tune and fit on the sample."""
        train = sample.whole()
        path = lasso_path(train.x, train.y[0], train.n)
        name = "fraction" if self.lambda_ is None else "lambda_"
        values = _fractions(path, train) if self.tunes else np.array([float(getattr(self, name))])
        # In a wide table this is as large as the data, and only its scales are needed from here.
        train = replace(train, x=train.x[:, :0].copy(), y=train.y.copy(), memo={})
        at = LassoPath.at_fraction if self.lambda_ is None else LassoPath.at_lambda

        def evaluate(fold: Fold) -> Floats:
            path = lasso_path(fold.train.x, fold.train.y[0], fold.train.n)
            return fold.score(path.columns, at(path, values)[:, None])

        curve, chosen = None, 0
        if self.tunes or sample.plan is not None:
            curve = Curve.pool(sample, name, values, sample.map_folds(evaluate))
            chosen = curve.choose(self.rule)
        value, coef = float(values[chosen]), at(path, values[[chosen]])
        if self.lambda_ is None:
            fraction, lambda_ = value, float(np.interp(value, path.fractions, path.lambdas))
        else:
            fraction, lambda_ = float(np.interp(-value, -path.lambdas, path.fractions)), value
        support = sample.data.terms.touched(path.columns[coef[0] != 0])
        linear = train.linear(path.columns, coef)
        return LassoFit(linear, support, curve, chosen, path, fraction, lambda_)


def _fractions(path: LassoPath, train: Training) -> Floats:
    """Return `FRACTIONS`, and smaller ones if its first step would pass all the sparse models.

    That happens when near-copies give least squares huge coefficients of opposite signs.
    """
    full_norm = np.abs(path.coefs[-1]).sum() / (train.length[-1] or 1.0)
    if full_norm * FRACTIONS[1] <= _COARSE_STEP:
        return FRACTIONS
    smallest = np.floor(10 * np.log10(0.01 / full_norm))
    return np.union1d(FRACTIONS, 10 ** (np.arange(smallest, -10) / 10))
