"""Stepwise regression, with its significance level tuned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plsformula.core.arrays import Bools, Floats
from plsformula.core.scaling import Fold, Training
from plsformula.core.stepwise import Rules, StepwisePath, stepwise_path
from plsformula.core.terms import Terms
from plsformula.errors import DataError, OptionError
from plsformula.methods.base import Fit, check_choice, check_number
from plsformula.methods.sample import Sample
from plsformula.methods.tuning import RULES, Curve

#: The levels that cross-validation tries, as in Chong and Jun (2005).
LEVELS = (0.05, 0.10, 0.15, 0.20)


@dataclass(frozen=True, eq=False)
class StepwiseFit(Fit):
    """A stepwise search. `alpha` is None under an information criterion."""

    path: StepwisePath
    alpha: float | None


@dataclass(frozen=True)
class StepwiseProcedure:
    """Options of stepwise regression, with `keep` as term numbers. See `plsformula.Stepwise`."""

    alpha: float | None = None
    alpha_remove: float | None = None
    direction: str = "both"
    criterion: str = "p"
    keep: tuple[int, ...] = ()
    rule: str = "min"

    def __post_init__(self) -> None:
        check_number("alpha", self.alpha, 0, 1, above=True)
        check_number("alpha_remove", self.alpha_remove, 0, 1, above=True)
        check_choice("direction", self.direction, ("both", "forward", "backward"))
        check_choice("criterion", self.criterion, ("p", "aic", "bic"))
        check_choice("rule", self.rule, RULES)
        if self.criterion != "p" and (self.alpha or self.alpha_remove):
            raise OptionError(
                f"criterion={self.criterion!r} uses no significance level. "
                "Leave out alpha and alpha_remove, or use criterion='p'."
            )
        if self.alpha and self.alpha_remove and self.alpha > self.alpha_remove:
            raise OptionError(
                f"alpha={self.alpha} is above alpha_remove={self.alpha_remove}, so a term could "
                "enter and leave for ever. Make alpha_remove at least as large as alpha."
            )

    @property
    def levels(self) -> Sequence[float]:
        """The entry levels to compare. An information criterion has the one entry NaN."""
        if self.criterion != "p":
            return [math.nan]
        if self.alpha is not None:
            return [self.alpha]
        if self.alpha_remove is None:
            return LEVELS
        allowed = [level for level in LEVELS if level <= self.alpha_remove]
        return allowed if allowed and self.direction != "backward" else [self.alpha_remove]

    @property
    def tunes(self) -> bool:
        """Whether the level is left to choose."""
        return len(self.levels) > 1

    def penalty(self, n: int) -> float:
        """Return what the criterion charges for a coefficient, or 0 for F-tests."""
        return {"p": 0.0, "aic": 2.0, "bic": math.log(n)}[self.criterion]

    def forced(self, terms: Terms) -> Bools:
        """Return the terms in `keep`, and those that they contain."""
        forced = np.zeros(len(terms), dtype=bool)
        forced[list(self.keep)] = True
        forced[terms.margins[forced[terms.margins[:, 0]], 1]] = True
        return forced

    def fit(self, sample: Sample) -> StepwiseFit:
        """Tune and fit on the sample."""
        terms, levels = sample.data.terms, self.levels

        def evaluate(fold: Fold) -> Floats:
            paths = self._search(fold.train, terms, levels)
            scores = [fold.score(path.columns, path.coef[None, None]) for path in paths]
            return np.concatenate(scores, axis=1)

        curve, chosen = None, 0
        if self.tunes or sample.plan is not None:
            curve = Curve.pool(sample, "alpha", np.array(levels), sample.map_folds(evaluate))
            chosen = curve.choose(self.rule)
        train = sample.whole()
        (path,) = self._search(train, terms, [levels[chosen]])
        support = path.active & (terms.sum(train.varies) > 0)
        alpha = levels[chosen] if self.criterion == "p" else None
        linear = train.linear(path.columns, path.coef[None])
        return StepwiseFit(linear, support, curve, chosen, path, alpha)

    def _search(self, train: Training, terms: Terms, levels: Sequence[float]) -> list[StepwisePath]:
        forced = self.forced(terms)
        self._check_room(train, terms, forced)
        paths: list[StepwisePath] = []
        for level in reversed(levels):
            if paths and paths[0].closest < level:
                paths.insert(0, paths[0])
                continue
            rules = Rules(
                enter=float(level),
                leave=float(self.alpha_remove or level),
                penalty=self.penalty(train.n),
                forward=self.direction != "backward",
                backward=self.direction != "forward",
            )
            paths.insert(0, stepwise_path(train.x, train.y[0], train.n, terms, forced, rules))
        return paths

    def _check_room(self, train: Training, terms: Terms, forced: Bools) -> None:
        backward = self.direction == "backward"
        count = int(((forced[terms.owner] | backward) & ~terms.reference & train.varies).sum())
        if count and count > train.n - 2:
            cause, remedy = (
                ("Backward elimination", "Use direction='both' or 'forward'")
                if backward
                else ("With these terms in keep, the search", "Keep fewer terms")
            )
            raise DataError(
                f"{cause} starts from {count} columns, which needs {count + 2} rows, but a "
                f"training set has {train.n}. {remedy}."
            )
