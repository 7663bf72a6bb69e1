"""The Lasso (Tibshirani, 1996, Journal of the Royal Statistical Society B 58), with its tuning.

On centred columns of unit length it minimises

    RSS / 2 + lambda * sum |b|

The solutions for all lambda come from least angle regression (see `lasso_routes`). A
point on that path is chosen by its penalty lambda or, as in R's lars, by its fraction: sum |b|
over that sum at the path's end. Other families are in `lasso_grid`, and the elastic net, whose
penalty is partly that of ridge regression, is there and in `elastic_net`.
"""

from dataclasses import dataclass, replace

import numpy as np

from plsformula.errors import OptionError, check_choice, check_number
from plsformula.methods import elastic_net, lasso_grid
from plsformula.methods.base import Fit
from plsformula.methods.lasso_routes import FoldPath, solve_at
from plsformula.methods.sample import FEW_FOLDS, Sample
from plsformula.methods.stopping import can_stop
from plsformula.methods.tuning import RULES, TuningCurve, penalty_scale
from plsformula.numerics.arrays.linear_model import LinearModel
from plsformula.numerics.arrays.scaling import Fold, ScaledData
from plsformula.numerics.families.base import Family
from plsformula.numerics.solvers.lars import LassoPath, lasso_path
from plsformula.numerics.types import Bools, Floats

#: The penalties that cross-validation may try, as shares of the smallest that selects nothing.
#: There are 25 a decade, for 13 decades.
PENALTY_SHARES = np.logspace(0, -13, 13 * 25 + 1)
#: The fractions that cross-validation tries, as in R's cv.lars.
FRACTIONS = np.linspace(0, 1, 100)
#: Finer fractions are added if the first of those would give a larger standardised sum |b|.
_COARSE_STEP = 0.5
#: The folds' paths are followed to this many active columns before `can_stop` is first asked.
_FIRST_SIZE = 100
#: It is asked again each time that they have grown by half, or by at most this many columns.
_LONGEST_STEP = 150
#: If `_FIRST_SIZE` is over this share of the paths' length, they are simply followed to the end.
_WORTH_STOPPING = 0.6
#: The errors have levelled off where they stay within this share of the last one.
_LEVELLED_OFF = 1e-4


@dataclass(frozen=True, eq=False)
class LassoFit(Fit):
    """A point on a Lasso path.

    Attributes
    ----------
    path : LassoPath
        If a penalty chose the point, the path ends there or, for a large model, sooner.
    fraction : float or None
        None if a penalty chose the point, since the fraction needs the whole path.
    lambda_ : float
        The penalty, on the scale of all the data's rows (see `penalty_scale`).
    """

    path: LassoPath
    fraction: float | None
    lambda_: float


@dataclass(frozen=True)
class LassoProcedure:
    """The options of the Lasso, which `plsformula.Lasso.fit` describes."""

    fraction: float | None = None
    lambda_: float | None = None
    tune: str = "lambda"
    rule: str = "min"
    l1_ratio: float = 1.0

    def __post_init__(self) -> None:
        check_number("fraction", self.fraction, 0, 1, optional=True)
        check_number("lambda_", self.lambda_, 0, optional=True)
        check_number("l1_ratio", self.l1_ratio, 0, 1, above=True)
        check_choice("tune", self.tune, ("lambda", "fraction"))
        check_choice("rule", self.rule, RULES)
        if self.fraction is not None and self.lambda_ is not None:
            raise OptionError("fraction and lambda_ set the same bound. Give only one of them.")

    @property
    def tunes(self) -> bool:
        """Whether the penalty or the fraction is left for cross-validation to choose."""
        return self.fraction is None and self.lambda_ is None

    @property
    def by_fraction(self) -> bool:
        """Whether the value that is given or tuned is the fraction, and not the penalty."""
        return self.tune == "fraction" if self.tunes else self.fraction is not None

    def fit(self, sample: Sample) -> LassoFit:
        """Tune and fit on the sample."""
        if self.uses_grid(sample.matrices.family):
            return self._fit_on_grid(sample)
        if self.by_fraction:
            return self._fit_fraction(sample)
        return self._fit_penalty(sample)

    def reselect(self, sample: Sample, fit: LassoFit) -> Bools:
        """Select on other rows, at the penalty or the fraction of `fit`."""
        lambda_ = fit.lambda_ if fit.fraction is None else None
        return replace(self, fraction=fit.fraction, lambda_=lambda_).fit(sample).support

    def uses_grid(self, family: Family) -> bool:
        """Tell whether the path is computed at a grid of penalties, and not at exact knots."""
        has_ridge = self.l1_ratio < 1 and self.lambda_ != 0
        return has_ridge or not family.is_least_squares

    def fit_on_grid_at(
        self, sample: Sample, lambda_: float, exact: bool = False
    ) -> tuple[LinearModel, LassoPath]:
        """Fit at one penalty. See `lasso_grid.fit_at`."""
        if sample.matrices.family.is_least_squares:
            return elastic_net.fit_at(sample, lambda_, self.l1_ratio)
        return lasso_grid.fit_at(sample.unreduced, lambda_, self.l1_ratio, exact)

    def _fit_on_grid(self, sample: Sample) -> LassoFit:
        if self.by_fraction:
            raise OptionError(
                "For classes, counts and the elastic net the path has no end, so there is no "
                "fraction of it. Give lambda_, or leave the penalty to cross-validation."
            )
        curve = None
        chosen = 0
        lambda_ = self.lambda_
        if lambda_ is None or sample.splitter is not None:
            if sample.matrices.family.is_least_squares:
                curve = elastic_net.cross_validate(sample, lambda_, self.l1_ratio)
            else:
                curve = lasso_grid.cross_validate(sample.unreduced, lambda_, self.l1_ratio)
            chosen = curve.choose(self.rule)
            lambda_ = float(curve.values[chosen])

        linear, path = self.fit_on_grid_at(sample, float(lambda_))
        return LassoFit(
            linear=linear,
            support=sample.matrices.terms.touched(np.flatnonzero(linear.coef.any(axis=0))),
            curve=curve,
            chosen=chosen,
            link=sample.link(),
            path=path,
            fraction=None,
            lambda_=float(lambda_),
        )

    def _fit_penalty(self, sample: Sample) -> LassoFit:
        curve = None
        chosen = 0
        lambda_ = self.lambda_
        if lambda_ is None:
            curve = _without_level_end(_search_penalties(sample))
            chosen = curve.choose(self.rule)
            lambda_ = float(curve.values[chosen])
        elif sample.splitter is not None:
            curve = _penalty_curve(sample, np.array([float(lambda_)]))

        train = sample.whole()
        penalty = lambda_ * penalty_scale(train.n, sample.matrices.n)
        path, columns, coef = solve_at(train, penalty)
        return LassoFit(
            linear=train.linear(columns, coef[None]),
            support=sample.matrices.terms.touched(columns[coef != 0]),
            curve=curve,
            chosen=chosen,
            path=path,
            fraction=None,
            lambda_=float(lambda_),
        )

    def _fit_fraction(self, sample: Sample) -> LassoFit:
        train = sample.whole()
        path = lasso_path(train.x, train.y[0], train.effective_n)
        if self.fraction is None:
            fractions = _fractions_to_try(path, train)
        else:
            fractions = np.array([float(self.fraction)])
        # In a wide table x is as large as the data, and only its scales are needed from here on.
        train = replace(train, x=train.x[:, :0].copy(), y=train.y.copy(), memo={})

        def score(fold: Fold) -> Floats:
            fold_path = lasso_path(fold.train.x, fold.train.y[0], fold.train.effective_n)
            return fold.score(fold_path.columns, fold_path.at_fraction(fractions)[:, None])

        curve = None
        chosen = 0
        if self.tunes or sample.splitter is not None:
            curve = TuningCurve.pool(sample, "fraction", fractions, sample.map_folds(score))
            chosen = curve.choose(self.rule)

        coef = path.at_fraction(fractions[[chosen]])
        penalty = float(np.interp(fractions[chosen], path.fractions, path.lambdas))
        return LassoFit(
            linear=train.linear(path.columns, coef),
            support=sample.matrices.terms.touched(path.columns[coef[0] != 0]),
            curve=curve,
            chosen=chosen,
            path=path,
            fraction=float(fractions[chosen]),
            lambda_=penalty / penalty_scale(train.n, sample.matrices.n),
        )


def _search_penalties(sample: Sample) -> TuningCurve:
    """Cross-validate falling penalties, until `can_stop` says that smaller ones will not win."""
    penalties = _penalties_to_try(sample)
    path_length = min(len(sample.matrices.x), sample.splits.smallest_training_size - 1)
    if _WORTH_STOPPING * path_length <= _FIRST_SIZE:
        return _penalty_curve(sample, penalties)
    paths: dict[int, FoldPath] = {}
    size = _FIRST_SIZE
    while size < path_length:
        curve = _penalty_curve(sample, penalties, paths, size)
        if len(curve.values) == len(penalties) or can_stop(curve, sample, size):
            return curve
        size += min(size // 2, _LONGEST_STEP)
    return _penalty_curve(sample, penalties, paths)


def _penalties_to_try(sample: Sample) -> Floats:
    """Return falling penalties, from the smallest that selects nothing."""
    train = sample.whole()
    first_knot = lasso_path(train.x, train.y[0], train.effective_n, lowest=np.inf).lambdas[0]
    largest = first_knot / penalty_scale(train.n, sample.matrices.n)
    return largest * PENALTY_SHARES if largest else np.zeros(1)


def _penalty_curve(
    sample: Sample,
    penalties: Floats,
    paths: dict[int, FoldPath] | None = None,
    size: int | None = None,
) -> TuningCurve:
    """Cross-validate those `penalties` that every fold reaches with at most `size` active columns.

    Any `paths` hold the folds' unfinished ones, so that a later call goes on where this one ends.
    """

    def score(fold: Fold, k: int) -> Floats:
        in_fold = penalties * penalty_scale(fold.train.n, sample.matrices.n)
        if paths is None:
            return FoldPath(fold, in_fold, is_long=False).scores(fold, size)
        path = paths.pop(k, None) or FoldPath(fold, in_fold, is_long=True)
        if size is not None and k < FEW_FOLDS:
            paths[k] = path
        return path.scores(fold, size)

    scores = sample.map_folds(score, range(len(sample.splits)))
    count = min(fold_scores.shape[1] for fold_scores in scores)
    scores = [fold_scores[:, :count] for fold_scores in scores]
    return TuningCurve.pool(sample, "lambda_", penalties[:count], scores)


def _without_level_end(curve: TuningCurve) -> TuningCurve:
    """Drop the smallest penalties, as far as they all give the same error, but for the first."""
    differs = np.abs(curve.rmse - curve.rmse[-1]) > _LEVELLED_OFF * curve.rmse[-1]
    first_level = np.flatnonzero(differs).max(initial=-1) + 1
    kept = np.arange(first_level + 1)
    return curve.take(kept, curve.name, curve.values[kept])


def _fractions_to_try(path: LassoPath, train: ScaledData) -> Floats:
    """Return `FRACTIONS`, with ten more a decade below 0.1 if their first step is too coarse.

    Near-copies give least squares huge coefficients of opposite signs. A hundredth of their sum
    then passes over all the sparse models.
    """
    standardised_sum = np.abs(path.coefs[-1]).sum() / (train.length[-1] or 1.0)
    if standardised_sum * FRACTIONS[1] <= _COARSE_STEP:
        return FRACTIONS
    # The smallest fraction gives a standardised sum of about 0.01.
    tenths_of_decades = np.arange(np.floor(10 * np.log10(0.01 / standardised_sum)), -10)
    return np.union1d(FRACTIONS, 10 ** (tenths_of_decades / 10))
