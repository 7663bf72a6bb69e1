"""Stepwise regression (Efroymson, 1960), with its significance level chosen by cross-validation.

At each step the weakest term leaves if its p-value is above the removal level, and otherwise the
strongest enters if its p-value is below the entry level alpha. Least squares uses partial F-tests
(``numerics/solvers/stepwise.py``), and other families likelihood-ratio tests
(``numerics/solvers/glm_stepwise.py``). AIC or BIC can take the place of the tests.

To tune alpha, the whole search is run in every fold at each of some rising levels. At level alpha,
about alpha * terms irrelevant terms pass their test. So the default levels go down to the
Bonferroni level, and are tried only as far as `can_stop` allows.

Those tests are for independent rows. A tuned level promises no error rate, and the folds allow for
any groups or time order, so they still serve to order the models. But a level that the user states
does promise one. With dependent rows or counts it gets the tests of
``numerics/solvers/robust_stepwise.py``. Matched sets with one case each get conditional logistic
regression instead, whatever the level.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from plsformula.errors import DataError, OptionError, check_choice, check_number
from plsformula.methods.base import Fit
from plsformula.methods.sample import FEW_FOLDS, Sample
from plsformula.methods.stepwise_clusters import as_least_squares, clusters_of, response_sd
from plsformula.methods.stopping import can_stop
from plsformula.methods.tuning import RULES, TuningCurve, cross_validate_path
from plsformula.numerics.arrays.matching import deviation_shares
from plsformula.numerics.arrays.scaling import Fold, RowwiseFold, ScaledData
from plsformula.numerics.arrays.terms import Terms
from plsformula.numerics.kernels.stepwise import StepwiseRules
from plsformula.numerics.solvers.cluster_robust import Clusters
from plsformula.numerics.solvers.glm_stepwise import GLMStepwisePath, GLMStepwiseSearch
from plsformula.numerics.solvers.robust_stepwise import RobustStepwiseSearch
from plsformula.numerics.solvers.stepwise import StepwisePath, StepwiseSearch
from plsformula.numerics.types import Bools, Floats, Ints

#: The levels of Chong and Jun (2005).
PAPER_LEVELS = (0.05, 0.10, 0.15, 0.20)
#: A default level is always tried if it is expected to let in no more irrelevant terms than this.
_FEW_IRRELEVANT = 4
#: Least squares on up to this many terms, and more rows than terms, is quick enough to try all.
_QUICK_TERMS = 500
#: An irrelevant term that passes a test at 0.2 has an F of 3.2 on average. So it harms predictions
#: as much as itself and 2.2 more terms would, had they been put in without a test.
_SELECTION_BIAS = 2.2
#: A Gram matrix pays if the model has one in this many of the columns, since the later levels
#: take several times as many steps again.
_COLUMNS_PER_STEP = 32
#: It is kept only if it is at most this many times the size of its training set.
_MAX_GRAM_RATIO = 2


@dataclass(frozen=True, eq=False)
class StepwiseFit(Fit):
    """The end of a stepwise search.

    Attributes
    ----------
    path : StepwisePath or GLMStepwisePath
        The steps that the search took.
    alpha : float or None
        The entry level, or None under an information criterion.
    """

    path: StepwisePath | GLMStepwisePath
    alpha: float | None


@dataclass(frozen=True)
class StepwiseProcedure:
    """The options of stepwise regression, which `plsformula.Stepwise.fit` describes.

    Here `keep` holds the terms' numbers. A given `alpha`, whether one level or several, is stored
    as a rising tuple.
    """

    alpha: float | Iterable[float] | None = None
    alpha_remove: float | None = None
    direction: str = "both"
    criterion: str = "p"
    keep: tuple[int, ...] = ()
    rule: str = "min"

    def __post_init__(self) -> None:
        given = _as_levels(self.alpha)
        object.__setattr__(self, "alpha", given or None)  # The dataclass is frozen.
        check_number("alpha_remove", self.alpha_remove, 0, 1, above=True, optional=True)
        check_choice("direction", self.direction, ("both", "forward", "backward"))
        check_choice("criterion", self.criterion, ("p", "aic", "bic"))
        check_choice("rule", self.rule, RULES)
        if self.criterion != "p" and (self.alpha or self.alpha_remove):
            raise OptionError(
                f"criterion={self.criterion!r} uses no significance level. "
                "Leave out alpha and alpha_remove, or use criterion='p'."
            )
        if given and self.alpha_remove and given[-1] > self.alpha_remove:
            raise OptionError(
                f"alpha={given[-1]} is above alpha_remove={self.alpha_remove}, so a term could "
                "enter and leave for ever. Make alpha_remove at least as large as alpha."
            )

    @property
    def tunes(self) -> bool:
        """Whether the level is left for cross-validation to choose."""
        if self.alpha is not None:
            return len(_as_levels(self.alpha)) > 1
        # Backward elimination has no use for an entry level once the removal level is given.
        only_removes = self.direction == "backward" and self.alpha_remove is not None
        return self.criterion == "p" and not only_removes

    @property
    def has_stated_level(self) -> bool:
        """Whether terms enter or leave by a test at a level that the user gave."""
        return self.criterion == "p" and not self.tunes

    def levels(self, n_terms: int) -> Sequence[float]:
        """Return the rising entry levels to compare. An information criterion has just NaN."""
        if self.criterion != "p":
            return [math.nan]
        if self.alpha is not None:
            return _as_levels(self.alpha)
        if self.alpha_remove is None:
            return default_levels(n_terms)
        allowed = [level for level in default_levels(n_terms) if level <= self.alpha_remove]
        return allowed if allowed and self.tunes else [self.alpha_remove]

    def penalty(self, n: int) -> float:
        """Return what the criterion charges for a coefficient with `n` rows, or 0 for tests."""
        return {"p": 0.0, "aic": 2.0, "bic": math.log(n)}[self.criterion]

    def forced(self, terms: Terms) -> Bools:
        """Return the terms in `keep`, and those that an interaction in it contains."""
        is_forced = np.zeros(len(terms), dtype=bool)
        is_forced[list(self.keep)] = True
        interaction, contained = terms.marginal_pairs.T
        is_forced[contained[is_forced[interaction]]] = True
        return is_forced

    def fit(self, sample: Sample) -> StepwiseFit:
        """Tune and fit on the sample."""
        return self._fit(sample, self.levels(len(sample.matrices.terms)))

    def reselect(self, sample: Sample, fit: StepwiseFit) -> Bools:
        """Select on other rows, at the level of `fit`."""
        return self._fit(sample, [math.nan if fit.alpha is None else fit.alpha]).support

    def _fit(self, sample: Sample, levels: Sequence[float]) -> StepwiseFit:
        if not sample.matrices.family.is_least_squares:
            return self._fit_likelihood(sample.unreduced, levels)
        is_robust = self._search_clusters(sample, None) is not None
        return self._fit_least_squares(sample.unreduced if is_robust else sample, levels)

    def robust_search(
        self, sample: Sample, train: ScaledData, clusters: Clusters
    ) -> RobustStepwiseSearch:
        """Prepare a search by cluster-robust tests, on a training set that has its rows."""
        data = sample.matrices
        # The solver's tolerances are for a response of size 1, so a numeric one is standardised.
        y = train.y[0] / response_sd(train) if data.family.is_least_squares else train.observed[0]
        family = train.own_family(data.family)
        return RobustStepwiseSearch(
            family, train.x, y, train.covariates, data.terms, self.forced(data.terms), clusters
        )

    def _search_clusters(self, sample: Sample, fold: int | None) -> Clusters | None:
        """Return any clusters that the tests allow for, in a `fold`'s training rows or in all."""
        clusters = clusters_of(sample.matrices, sample.structure) if self.has_stated_level else None
        if clusters is None:
            return None
        return clusters.take(_training_rows(sample, fold))

    def _fit_least_squares(self, sample: Sample, levels: Sequence[float]) -> StepwiseFit:
        curve, chosen = self._tune(sample, levels, self._least_squares_curve)
        train = sample.whole()
        terms = sample.matrices.terms
        (path,) = self._least_squares_paths(sample, train, None, [levels[chosen]])
        return StepwiseFit(
            linear=train.linear(path.columns, path.coef[None]),
            support=path.active & (terms.sum(train.varies) > 0),
            curve=curve,
            chosen=chosen,
            path=path,
            alpha=levels[chosen] if self.criterion == "p" else None,
        )

    def _fit_likelihood(self, sample: Sample, levels: Sequence[float]) -> StepwiseFit:
        curve, chosen = self._tune(sample, levels, self._likelihood_curve)
        train = sample.whole()
        search = self._likelihood_search(sample, train, None)
        path = search.path(self._rules(levels[chosen], train.n))
        return StepwiseFit(
            linear=train.linear_predictor(path.columns, path.coef[None], path.always_in_coef[None]),
            support=path.active & (sample.matrices.terms.sum(train.varies) > 0),
            curve=curve,
            chosen=chosen,
            link=sample.link(),
            path=path,
            alpha=levels[chosen] if self.criterion == "p" else None,
        )

    def _tune(
        self,
        sample: Sample,
        levels: Sequence[float],
        cross_validate: Callable[[Sample, Sequence[float]], TuningCurve],
    ) -> tuple[TuningCurve | None, int]:
        """Return the tuning curve, if there are folds, and the position of the level chosen."""
        if len(levels) == 1 and sample.splitter is None:
            return None, 0
        curve = cross_validate(sample, levels)
        return curve, curve.choose(self.rule)

    def _rules(self, level: float, n: int) -> StepwiseRules:
        """Return the rules of a search at one entry level, on `n` rows."""
        return StepwiseRules(
            alpha_enter=float(level),
            alpha_remove=float(self.alpha_remove or level),
            penalty=self.penalty(n),
            forward=self.direction != "backward",
            backward=self.direction != "forward",
        )

    def _n_always_tried(self, sample: Sample, levels: Sequence[float]) -> int:
        """Count the first levels, which are tried before `can_stop` is asked."""
        n_terms = len(sample.matrices.terms)
        is_tall = len(sample.matrices.x) < sample.splits.smallest_training_size - 1
        is_quick = sample.matrices.family.is_least_squares and is_tall and n_terms <= _QUICK_TERMS
        if self.alpha is not None or is_quick:
            return len(levels)
        return max(sum(level * n_terms <= _FEW_IRRELEVANT for level in levels), 1)

    def _is_finished(
        self, curve: TuningCurve, sample: Sample, levels: Sequence[float], last_size: int
    ) -> bool:
        """Tell whether to stop after a level whose model had `last_size` columns."""
        n_tried = len(curve.values)
        if n_tried == len(levels):
            return True
        if n_tried < self._n_always_tried(sample, levels):
            return False
        expected_irrelevant = levels[n_tried] * len(sample.matrices.terms)
        return can_stop(curve, sample, last_size + _SELECTION_BIAS * expected_irrelevant)

    def _least_squares_curve(self, sample: Sample, levels: Sequence[float]) -> TuningCurve:
        """Cross-validate the first levels together, and then one more at a time."""
        scores_by_fold: list[list[Floats]] = [[] for _ in range(len(sample.splits))]
        n_levels = self._n_always_tried(sample, levels)
        grams: dict[int, Floats] = {}
        sizes = [0]

        def score_new_levels(fold: Fold, k: int) -> int:
            """Extend the scores of fold `k`, and return the size of its last model."""
            scores = scores_by_fold[k]
            new_levels = levels[len(scores) : n_levels]
            if k not in grams and k < FEW_FOLDS and _is_worth_a_gram(fold.train, sizes[-1]):
                grams[k] = fold.train.x @ fold.train.x.T
            for path in self._least_squares_paths(sample, fold.train, k, new_levels, grams.get(k)):
                scores.append(fold.score(path.columns, path.coef[None, None]))
            return len(path.columns)

        while True:
            sizes = sample.map_folds(score_new_levels, range(len(sample.splits)))
            scores = [np.concatenate(fold_scores, axis=1) for fold_scores in scores_by_fold]
            curve = TuningCurve.pool(sample, "alpha", np.array(levels[:n_levels]), scores)
            if self._is_finished(curve, sample, levels, sizes[-1]):
                return curve
            n_levels += 1

    def _likelihood_curve(self, sample: Sample, levels: Sequence[float]) -> TuningCurve:
        """Cross-validate one level after another."""
        last_size = 0

        def path_in(fold: RowwiseFold, k: int) -> Iterator[Floats]:
            nonlocal last_size
            search = self._likelihood_search(sample, fold.train, k)
            for level in levels:
                path = search.path(self._rules(level, fold.train.n))
                last_size = len(path.columns)
                yield fold.eta(path.columns, path.coef[None, None], path.always_in_coef[None, None])

        def is_finished(curve: TuningCurve) -> bool:
            return self._is_finished(curve, sample, levels, last_size)

        return cross_validate_path(sample, "alpha", np.array(levels), path_in, is_finished)

    def _least_squares_paths(
        self,
        sample: Sample,
        train: ScaledData,
        fold: int | None,
        levels: Sequence[float],
        gram: Floats | None = None,
    ) -> Iterator[StepwisePath]:
        """Search at each level, on the training set of a `fold`, or of the whole sample."""
        terms = sample.matrices.terms
        self._check_enough_rows(train, terms)
        rules = [self._rules(level, train.n) for level in levels]
        clusters = self._search_clusters(sample, fold)
        if clusters is None:
            return search_with_covariates(train, terms, self.forced(terms), rules, gram)
        search = self.robust_search(sample, train, clusters)
        return (as_least_squares(search.path(each), train) for each in rules)

    def _likelihood_search(
        self, sample: Sample, train: ScaledData, fold: int | None
    ) -> GLMStepwiseSearch:
        data = sample.matrices
        self._check_enough_rows(train, data.terms)
        clusters = self._search_clusters(sample, fold)
        if clusters is not None:
            return self.robust_search(sample, train, clusters)
        family = train.own_family(data.family)
        x = train.x
        covariates = train.covariates
        if conditional := data.conditional_family(_training_rows(sample, fold)):
            family = conditional
            x = x * deviation_shares(conditional.sets)
            covariates = covariates * deviation_shares(conditional.sets)
        return GLMStepwiseSearch(
            family=family,
            x=x,
            y=train.observed[0],
            covariates=covariates,
            terms=data.terms,
            forced=self.forced(data.terms),
        )

    def _check_enough_rows(self, train: ScaledData, terms: Terms) -> None:
        """Refuse a starting model that would leave no residual degree of freedom."""
        is_in_start = ~terms.is_reference_level & train.varies
        if self.direction == "backward":
            cause = "Backward elimination"
            remedy = "Use direction='both' or 'forward'"
        else:
            is_in_start &= self.forced(terms)[terms.term_of_column]
            cause = "With these terms in keep, the search"
            remedy = "Keep fewer terms"
        size = int(is_in_start.sum())
        if size and size > train.effective_n - 2:
            needed = size + 2 + len(train.covariates)
            raise DataError(
                f"{cause} starts from {size} columns, which needs {needed} rows, but a "
                f"training set has {train.n}. {remedy}."
            )


def _is_worth_a_gram(train: ScaledData, last_size: int) -> bool:
    """Tell whether to keep a fold's Gram matrix for the levels after a model of `last_size`."""
    p, m = train.x.shape
    fits_in_memory = p <= _MAX_GRAM_RATIO * m
    return fits_in_memory and last_size * _COLUMNS_PER_STEP > p and not train.adjustment


def _training_rows(sample: Sample, fold: int | None) -> Ints:
    """Return the training rows of a `fold`, or all the sample's."""
    return sample.rows if fold is None else sample.splits.train(fold)


def search_with_covariates(
    train: ScaledData,
    terms: Terms,
    forced: Bools,
    rules: Sequence[StepwiseRules],
    gram: Floats | None = None,
) -> Iterator[StepwisePath]:
    """Yield the candidates' part of a least-squares search by each of the `rules`.

    Any covariates have already been regressed out of the columns. They still join the search, as
    one more forced term, so that the tests count their degrees of freedom. Without them, any `gram`
    is passed on to `StepwiseSearch`.
    """
    if not len(train.covariates):
        search = StepwiseSearch(train.x, train.y[0], train.n, terms, forced, gram)
        yield from map(search.path, rules)
        return
    x = np.vstack([train.x, train.covariates])
    all_terms = terms.followed_by(Terms.of_sizes(np.array([len(train.covariates)])))
    search = StepwiseSearch(x, train.y[0], train.n, all_terms, np.append(forced, True))
    for path in map(search.path, rules):
        is_candidate = path.columns < len(train.x)
        yield replace(
            path,
            active=path.active[:-1],
            columns=path.columns[is_candidate],
            coef=path.coef[is_candidate],
        )


def default_levels(n_terms: int) -> list[float]:
    """Return the paper's levels, and below them 0.03, 0.01, 0.003... down to 0.05 / `n_terms`."""
    levels = list(PAPER_LEVELS)
    lower_levels = (digit / 10**power for power in count(2) for digit in (3, 1))
    while levels[0] > 0.05 / n_terms:
        levels.insert(0, next(lower_levels))
    return levels


def _as_levels(alpha: Any) -> tuple[float, ...]:
    """Check one level or several, and return each once, rising."""
    if alpha is None:
        return ()
    is_several = np.iterable(alpha) and not isinstance(alpha, str)
    levels = list(alpha) if is_several else [alpha]
    if not levels or any(level is None for level in levels):
        raise OptionError(f"alpha={alpha!r} is not allowed. Give a level, or a list of levels.")
    for level in levels:
        check_number("alpha", level, 0, 1, above=True)
    return tuple(sorted(set(map(float, levels))))
