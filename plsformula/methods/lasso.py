"""The Lasso, with its bound tuned."""

from dataclasses import dataclass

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
        name = "fraction" if self.lambda_ is None else "lambda_"
        values = FRACTIONS if self.tunes else np.array([getattr(self, name)], dtype=np.float64)

        def solve(train: Training, at: Floats) -> tuple[LassoPath, Floats]:
            path = lasso_path(train.x, train.y[0], train.n)
            return path, path.at_fraction(at) if self.lambda_ is None else path.at_lambda(at)

        def evaluate(fold: Fold) -> Floats:
            path, coefs = solve(fold.train, values)
            return fold.score(path.columns, coefs[:, None])

        curve, chosen = None, 0
        if self.tunes or sample.plan is not None:
            curve = Curve.pool(sample, name, values, sample.map_folds(evaluate))
            chosen = curve.choose(self.rule)
        train, value = sample.whole(), float(values[chosen])
        path, coef = solve(train, np.array([value]))
        if self.lambda_ is None:
            fraction, lambda_ = value, float(np.interp(value, path.fractions, path.lambdas))
        else:
            fraction, lambda_ = float(np.interp(-value, -path.lambdas, path.fractions)), value
        support = sample.data.terms.touched(path.columns[coef[0] != 0])
        linear = train.linear(path.columns, coef)
        return LassoFit(linear, support, curve, chosen, path, fraction, lambda_)
